#pragma once
#include "args/product.h"
#include "args/slab_map.h"

#define TEAM_ROWS 64u // of a slab of weights, which four warps multiply

typedef struct {
    SlabMap weights[MAX_MATRICES];
    ProductArgs product;
} DenseProductArgs;
