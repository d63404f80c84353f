#include "architecture.h"

const Architecture llama = {"llama", "llama", 256, 64, 4, 2, 512, GGML_ROPE_TYPE_NORMAL};
const Architecture qwen2 = {"qwen2", "qwen2", 256, 64, 4, 1, 512, GGML_ROPE_TYPE_NEOX, .biases = true};
const Architecture qwen3 = {"qwen3", "qwen3", 256, 128, 4, 2, 512, GGML_ROPE_TYPE_NEOX, .head_norms = true};
const Architecture qwen3moe = {"qwen3moe",          "qwen3moe",         256,         128, 4, 2, 256,
                               GGML_ROPE_TYPE_NEOX, .head_norms = true, .experts = 4};
const Architecture smollm2 = {"smollm2", "llama", 576, 64, 9, 3, 1536, GGML_ROPE_TYPE_NORMAL, .tied = true};
const Architecture wide_llama = {"wide-llama", "llama", 4096, 128, 32, 8, 2048, GGML_ROPE_TYPE_NORMAL};
