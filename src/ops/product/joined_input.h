// The input of a one-column product as the sum or product of two vectors: kernels/product/joined_input.h.
#pragma once

#include "args/product.h"
#include "ops/builder.h"

#define LONGEST_INNER_RUN 256 // of a norm that is not over the whole column: what a warp holds

// The prologues of a product that is not routed.
enum {
    BEFORE_NORM, // with its gain and bias
    BEFORE_JOIN, // perhaps an RMS norm and its gain, the step that joins, and perhaps a MUL by one number
    BEFORE_OTHER // the sigmoid of the other vector, perhaps after a copy that gathers it
};

// Adds the constants of a fusion that joins its input, and corrects the description.
void describe_join(Builder *b, const Fusion *fusion, Input *input);
