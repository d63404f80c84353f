// What the files of the gather family share.
#pragma once

#include "args/gather.h"
#include "ops/builder.h"

// One launch. It starts as the node's views; a reader fills in the rest, and says if the node is what it predicts.
typedef struct {
    u32 kind;
    View x, y, z, w, result; // z and w are F32
    GatherArgs args;
} Gather;

bool emit_gather(Builder *b, Gather *g);

typedef bool Reader(const Node *, Gather *);

// layers.c
Reader read_partition, read_reunion, read_relative_rows, read_relative_bias, read_stream_sum, read_stream_mix;

// training.c
Reader read_repeat_sum, read_row_sums, read_descent, read_adam;
