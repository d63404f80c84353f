#include "ops/product/tiling.h"

#include "base/hash.h"

#define SIGNAL_BYTES 512
#define MOST_SPLITS 16
#define REMEMBERED_TILINGS 256

// For the cost of a wgmma tiling, in clock cycles of one unit. The figures are an H100's.
enum {
    MEMORY_BYTES_PER_CYCLE = 14,
    CACHE_BYTES_PER_CYCLE = 29,
    SUMMED_BYTES_PER_CYCLE = 10,
    DENSE_TILE_CYCLES = 64,  // to read a tile from shared memory
    BLOCK_TILE_CYCLES = 120, // to turn a tile into fragments
    CODEBOOK_TILE_CYCLES = 140,
    LEAST_BUSY_WARPS = 10, // fewer take as long as so many
    MULTIPLY_CYCLES = 2,   // for each tile and column
    STORE_CYCLES = 3,      // for each band and column
    ITEM_CYCLES = 1500,
    CLUSTER_CYCLES = 500,
    LAUNCH_CYCLES = 3000
};

static u64 own_bands(const Product *p, const Tiling *t) { return p->gated ? 1 : t->bands; }
static u64 tile_slabs(const Product *p) { return p->weights[0].format == FORMAT_F32 ? 8 : 4; }
static u64 experts(const Product *p) { return p->weights[0].extent[2]; }

// The four warps of a wgmma run the same code, so they must have the same matrix.
u64 band_multiple(const Product *p, const Tiling *t) { return smaller(t->multipliers, 4) * own_bands(p, t); }

u64 row_tiles(const Product *p, const Tiling *t) {
    return divide_up(product_bands(p, band_multiple(p, t)), t->cluster * t->multipliers * own_bands(p, t)) * t->cluster;
}

// The choice depends on a bucket of the column count, so that a server soon stops compiling.
static u64 typical_columns(const Product *p) {
    const u64 columns = p->routes ? divide_up(p->batches * 5, experts(p) * 4) : p->columns;
    return columns <= 64 ? power_of_two_from(columns) : round_up(columns, columns <= 96 ? 32 : 64);
}

static u64 unsplit_items(const Product *p, const Tiling *t) {
    return row_tiles(p, t) * divide_up(typical_columns(p), t->width) *
           (p->routes ? smaller(experts(p), p->batches) : p->batches);
}

// The rings take what shared memory there is, and at least two tiles' length of weights or four slabs.
Rings choose_rings(const Adapter *adapter, const Product *p, const Tiling *t) {
    const u64 slab = t->width * IMAGE_ROW;
    u64 room = adapter->group_shared_bytes - SIGNAL_BYTES - KIB(4);
    Rings rings = {.slot_bytes = p->dense ? BAND_ROWS * (u64)IMAGE_ROW : p->tiled ? p->slot_bytes : 0};
    const u64 stage = t->multipliers * t->bands * rings.slot_bytes;
    if (p->dense) rings.weight_depth = clamped(room / (stage + slab), 4, 16);
    else if (p->tiled) rings.weight_depth = clamped((room - smaller(7 * slab, room)) / stage, 2, 8);
    else room = KIB(96); // the rest is the cache that the weights are read through
    rings.input_depth =
        p->dense ? rings.weight_depth : clamped((room - smaller(rings.weight_depth * stage, room)) / slab, 4, 16);
    rings.shared_bytes = rings.weight_depth * stage + rings.input_depth * slab + SIGNAL_BYTES;
    return rings;
}

// For one tile's length of an item. Converting and multiplying overlap better the more warps there are.
static u64 compute_cycles(const Product *p, const Tiling *t) {
    const u64 tiles = t->multipliers * t->bands, multiplying = tiles * t->width * MULTIPLY_CYCLES;
    if (p->dense) return larger(multiplying, tiles * (DENSE_TILE_CYCLES + t->width)) * tile_slabs(p) / 4;
    const u64 block_cycles = format_shape(p->weights[0].format)->codebook ? CODEBOOK_TILE_CYCLES : BLOCK_TILE_CYCLES;
    const u64 converting = larger(t->multipliers, LEAST_BUSY_WARPS) * t->bands * block_cycles;
    return larger(multiplying, converting) + smaller(multiplying, converting) / (t->multipliers > 4 ? 3 : 1);
}

static u64 wgmma_cycles(const Adapter *adapter, const Product *p, const Tiling *t) {
    const u64 items = unsplit_items(p, t) * t->splits, tiles = t->multipliers * t->bands,
              weight_bytes = tiles * p->slot_bytes;
    const u64 sharers = divide_up(typical_columns(p), t->width);
    const u64 memory =
        weight_bytes * smaller(items, adapter->units) / adapter->units / sharers / MEMORY_BYTES_PER_CYCLE;
    const u64 cache = (weight_bytes + tile_slabs(p) * t->width * IMAGE_ROW / t->cluster) / CACHE_BYTES_PER_CYCLE;
    const u64 item = divide_up(p->tiles, t->splits) * larger(larger(memory, cache), compute_cycles(p, t)) +
                     ITEM_CYCLES + larger(t->multipliers, 8) * t->bands * t->width * STORE_CYCLES;
    const u64 summed_bytes = items * tiles * t->width * BAND_ROWS * sizeof(float);
    return divide_up(items, adapter->units) * item + (t->cluster - 1) * CLUSTER_CYCLES +
           (t->splits > 1 ? LAUNCH_CYCLES + summed_bytes / SUMMED_BYTES_PER_CYCLE / adapter->units : 0);
}

// The more warps, the fewer registers each has for its sums and fragments.
static bool fits_wgmma(const Adapter *adapter, const Product *p, const Tiling *t) {
    static const u16 WIDEST[][2] = {{256, 128}, {256, 128}, {128, 32}, {64, 0}}; // by warps and bands
    return t->width <= WIDEST[t->multipliers / 4 - 1][t->bands - 1] && (t->bands == 2 || !p->gated) &&
           choose_rings(adapter, p, t).shared_bytes <= adapter->group_shared_bytes;
}

static void try_splits(const Adapter *adapter, const Product *p, Tiling t, u64 *least, Tiling *best) {
    const u64 most = clamped(adapter->units / unsplit_items(p, &t), 1, p->routes ? 1 : smaller(p->tiles, MOST_SPLITS));
    for (t.splits = 1; t.splits <= most; t.splits++) {
        const u64 cycles = wgmma_cycles(adapter, p, &t);
        if (cycles < *least) *least = cycles, *best = t;
    }
}

static Tiling search_wgmma(const Adapter *adapter, const Product *p) {
    Tiling t = {.wgmma = true}, best = t;
    u64 least = UINT64_MAX;
    static const u64 WIDTHS[] = {16, 32, 64, 96, 128, 256};
    const u64 columns = typical_columns(p);
    for (size_t i = 0; i < COUNT_OF(WIDTHS) && (!i || WIDTHS[i - 1] < columns); i++)
        for (t.multipliers = 4; t.multipliers <= 16; t.multipliers += 4)
            for (t.bands = 1; t.bands <= 2; t.bands++) {
                t.width = WIDTHS[i];
                if (t.width == 96 && columns != 96 && columns != 192) continue; // slower than its estimate
                for (t.cluster = 1; t.cluster <= 2 && fits_wgmma(adapter, p, &t); t.cluster++)
                    try_splits(adapter, p, t, &least, &best);
            }
    return best;
}

// The search takes far longer than all else in planning a product.
static Tiling choose_wgmma(const Adapter *adapter, const Product *p) {
    static thread_local struct {
        Hash problem;
        Tiling tiling;
    } known[REMEMBERED_TILINGS];
    const View *w = p->weights;
    const u64 words[] = {adapter->units, adapter->group_shared_bytes,
                         w[0].extent[1], w[1].extent[1],
                         w[2].extent[1], w[0].format,
                         experts(p),     p->slot_bytes,
                         p->tiles,       typical_columns(p),
                         p->batches,     p->routes != nullptr,
                         p->gated,       p->tiled};
    const Hash problem = hash_bytes(words, sizeof words, 0);
    const size_t i = problem.low % REMEMBERED_TILINGS;
    if (!same_hash(known[i].problem, problem)) known[i].problem = problem, known[i].tiling = search_wgmma(adapter, p);
    return known[i].tiling;
}

Tiling choose_tiling(const Adapter *adapter, const Product *p) {
    if (adapter->wgmma && (!p->dense || has_aligned_runs(&p->weights[0]))) return choose_wgmma(adapter, p);
    Tiling t = {4, 2, clamped(power_of_two_from(typical_columns(p)), 16, adapter->is_cpu ? 16 : 64), 1, 1, false};
    if (!p->routes)
        t.splits =
            clamped(2 * (u64)adapter->units / unsplit_items(p, &t), 1, smaller(divide_up(p->tiles, 2), MOST_SPLITS));
    return t;
}

// Two bands. A router has so few rows that only splitting its length fills the device.
Tiling choose_float_tiling(const Adapter *adapter, const Product *p) {
    Tiling t = {2, 1, 16, 1, 1, false};
    t.splits = clamped(2 * (u64)adapter->units / unsplit_items(p, &t), 1, clamped(p->tiles, 1, MOST_SPLITS));
    return t;
}
