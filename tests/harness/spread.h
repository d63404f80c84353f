// Gives an input other strides on the device than it has in host memory, so that any case can test a strided source.
#pragma once

#include "suite.h"

typedef enum Spread {
    AS_BUILT,
    SPREAD_PADDED,   // Rows and planes have gaps, and the first element is aligned only to itself.
    SPREAD_REVERSED, // Dimensions 1 to 3 lie in memory in the opposite order.
    SPREAD_GAPPED,   // Elements have gaps.
    SPREAD_FAR,      // The last row or plane is more than 4 GiB from the first.
} Spread;

// Makes the contiguous `t` a view of a new tensor of bytes, and returns that. nullptr if the spread does not suit it.
Tensor *spread_out(struct ggml_context *ctx, Tensor *t, Spread spread);

// Fills the view from the tensor in host memory. Unless they are far apart, NaNs lie between its elements.
void upload_spread(Tensor *t, const Tensor *dense, Spread spread);
