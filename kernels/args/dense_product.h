#pragma once
#include "args/product.h"
#include "args/slab_map.h"

#define TEAM_ROWS 64u // of a slab of weights, which four warps multiply

typedef struct {
    SlabMap maps[MAX_MATRICES + 1]; // the matrices', then that of an F32 input
    ProductArgs product;
} DenseProductArgs;
