#pragma once
#include "args/attention.h"
#include "args/slab_map.h"

#define KEYS_PER_STAGE 128u
#define ATTENTION_STAGES 3

typedef struct {
    SlabMap caches[2]; // of keys and values, where they are F16
    AttentionArgs attention;
} WgmmaAttentionArgs;
