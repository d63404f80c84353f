// A device buffer that holds tensors between guard bytes.
#pragma once

#include "graph.h"

typedef struct Arena {
    ggml_backend_buffer_t buffer;
    Tensor whole; // Spans the buffer, to reach the guards.
    Tensor *tensors[MAX_SLOTS];
    int count;
} Arena;

void arena_add(Arena *arena, Tensor *t);
// Gives each tensor that was added its address.
void arena_open(Arena *arena, enum ggml_backend_buffer_usage usage);
// Reports any guard that changed, and frees the buffer.
void arena_close(Arena *arena);
