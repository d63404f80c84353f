// The shapes of the transformers that the layer and model cases build.
#pragma once

#include "cases.h"

typedef struct Architecture {
    const char *name;
    const char *family; // As GGUF names it.
    int64_t width, head_size, heads, groups, hidden;
    int rope_mode;
    bool biases;     // On Q, K and V.
    bool head_norms; // On Q and K.
    bool tied;       // The token embedding is also the output matrix.
    int64_t experts; // Every token uses them all, so that rounding cannot change the choice.
} Architecture;

// A file quantized for quality gives some matrices a finer format.
typedef struct Formats {
    Type main, value, down;
} Formats;

extern const Architecture llama, qwen2, qwen3, qwen3moe, smollm2, wide_llama;
