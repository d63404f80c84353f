// Products whose matrix has its rows on several devices.
#pragma once

#include "runtime/link.h"

// Contiguous rows.
typedef struct {
    Buffer *buffer; // nullptr if the device has none
    u64 offset, first_row, rows;
} Slice;

typedef struct {
    Slice slices[MAX_DEVICES]; // by device
} SplitMatrix;

// For each device: a stream, and memory for the input and its part of the result. Starts as zeros.
typedef struct {
    Port ports[MAX_DEVICES];
    Buffer *memory[MAX_DEVICES];
} Splitter;

// The node's input and result are on the device of `home`, and so in its stream's order. Its weights give the shape.
bool split_product(Splitter *splitter, Port *home, const Node *node, const char *name, const SplitMatrix *matrix);

void splitter_close(Splitter *splitter);
