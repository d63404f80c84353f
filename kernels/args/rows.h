#pragma once
#include "args/steps.h"

// The last three have one result for each row.
enum { ROWS_RMS_NORM, ROWS_NORM, ROWS_L2_NORM, ROWS_SOFT_MAX, ROWS_SUM, ROWS_MEAN, ROWS_ARGMAX };

// A few long rows would leave most of a device idle. So one launch summarizes pieces of them, and the next finishes.
// With PASS_BOTH, its first teams finish some rows, and the others summarize the next.
enum { PASS_WHOLE, PASS_SUMMARIZE, PASS_FINISH, PASS_BOTH };

typedef struct {
    float centre, total;
} Summary;

typedef struct {
    Operand source, result, mask;
    Address sinks;
    Address summaries;         // of every piece
    u32 pieces, piece_length;  // in each row
    u32 first_team, finishing; // of this launch; the second for PASS_BOTH
    u32 extent[4];             // of the source
    u32 mask_extent[4];
    float parameter; // a norm's epsilon, or the softmax's scale
    float max_bias;
    Step steps[MAX_STEPS];
} RowsArgs;
