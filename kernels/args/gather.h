#pragma once
#include "args/operand.h"

// The kind, and the function in gather.cl that makes one result. Each says there what the words and numbers mean.
// clang-format off
#define GATHER_KINDS(ROW) \
    ROW(JOINED,   joined) \
    ROW(PADDED,   shifted) \
    ROW(WRAPPED,  shifted) \
    ROW(MIRRORED, shifted) \
    ROW(BAND,     band) \
    ROW(SUM,      sum_of_both) \
    ROW(RAMP,     ramp) \
    ROW(WAVES,    waves) \
    ROW(XIELU,    xielu) \
    ROW(NEAREST,  nearest) \
    ROW(LINEAR,   filtered) \
    ROW(CUBIC,    filtered) \
    ROW(SMOOTHED, filtered) \
    ROW(WINDOWS,  windows) \
    ROW(REUNITED, reunited) \
    ROW(RELATIVE, relative_rows) \
    ROW(BIASED,   relative_bias) \
    ROW(WEIGHED,  weighed_streams) \
    ROW(MIXED,    mixed_streams) \
    ROW(FOLDED,   folded) \
    ROW(CLAIMED,  claimed_rows) \
    ROW(OUTER,    outer_product) \
    ROW(DESCENT,  descent) \
    ROW(MOMENT,   moment) \
    ROW(ADAM,     adam)
// clang-format on

#define GATHER_ID(name, function) GATHER_##name,
enum { GATHER_KINDS(GATHER_ID) };

// The optimizers' settings, after the learning rate and AdamW's two betas.
enum { DESCENT_DECAY = 1, DESCENT_SETTINGS };
enum { ADAM_EPSILON = 3, ADAM_DECAY, ADAM_FIRST_CORRECTION, ADAM_SECOND_CORRECTION, ADAM_SETTINGS };

typedef struct {
    Operand x, y, z, w, result;
    u32 x_extent[4], extent[4];
    i32 words[4];
    float numbers[5];
    u32 count; // of threads that have results
} GatherArgs;
