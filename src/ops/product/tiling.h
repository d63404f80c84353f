// How a product with many columns is cut into items. The choice follows a fixed rule, so results repeat.
#pragma once

#include "ops/product/product.h"

typedef struct {
    u64 multipliers; // warps
    u64 bands;       // for each warp
    u64 width;       // columns
    u64 splits;      // of the length
    u64 cluster;     // work-groups that share their input
    bool wgmma;
} Tiling;

// Of the wgmma kernel, in shared memory.
typedef struct {
    u64 slot_bytes, weight_depth, input_depth, shared_bytes;
} Rings;

Tiling choose_tiling(const Adapter *adapter, const Product *p);
Tiling choose_float_tiling(const Adapter *adapter, const Product *p);
Rings choose_rings(const Adapter *adapter, const Product *p, const Tiling *t);

// What each matrix's bands are padded to a multiple of.
u64 band_multiple(const Product *p, const Tiling *t);

u64 row_tiles(const Product *p, const Tiling *t);
