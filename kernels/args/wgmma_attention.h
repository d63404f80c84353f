#pragma once
#include "args/attention.h"
#include "args/slab_map.h"

typedef struct {
    SlabMap caches[2]; // of keys and values, where they are F16
    AttentionArgs attention;
} WgmmaAttentionArgs;
