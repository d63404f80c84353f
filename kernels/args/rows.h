#pragma once
#include "args/steps.h"

enum { ROWS_RMS_NORM, ROWS_NORM, ROWS_L2_NORM, ROWS_SOFT_MAX, ROWS_SUM, ROWS_MEAN, ROWS_ARGMAX };

typedef struct {
    Operand source, result, mask;
    Address sinks;
    u32 extent[4]; // of the source
    u32 mask_extent[4];
    float parameter; // a norm's epsilon, or the softmax's scale
    float max_bias;
    Step steps[MAX_STEPS];
} RowsArgs;
