// A launch of kernels/rows.cl, for ops that reduce the rows of views other than their own.
#pragma once

#include "args/rows.h"
#include "ops/builder.h"

typedef struct {
    u32 kind;
    View source, result, mask, sinks; // the last two may be absent
    float parameter, max_bias;
    const Chain *chain; // whose steps follow; may be absent
} RowWork;

bool emit_rows(Builder *b, const RowWork *work);
