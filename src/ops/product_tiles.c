// Chooses and launches the products that use a tile multiply.
#include "ops/product.h"

#define THREADS 128
#define SIGNAL_BYTES 512
#define MOST_SPLITS 16

typedef struct {
    u64 multipliers, bands, width; // warps; bands for each; columns
    u64 splits;
} Tiling;

static u64 own_bands(const Product *p, const Tiling *t) { return p->gated ? 1 : t->bands; }

// The four warps of a wgmma run the same code, so they must have the same matrix.
static u64 band_multiple(const Product *p, const Tiling *t) { return 4 * own_bands(p, t); }

static u64 row_tiles(const Product *p, const Tiling *t) {
    return divide_up(product_bands(p, band_multiple(p, t)), t->multipliers * own_bands(p, t));
}
static u64 experts(const Product *p) { return p->weights[0].extent[2]; }
static u64 slot_bytes(const Product *p) {
    return p->dense ? BAND_ROWS / 2 * DENSE_PAIR_PITCH : p->tiled ? p->slot_bytes : 0;
}
static u64 stage_bytes(const Product *p, const Tiling *t) { return t->multipliers * t->bands * p->slot_bytes; }

// The choice depends on a bucket of the column count, so that a server soon stops compiling.
static u64 typical_columns(const Product *p) {
    const u64 columns = p->routes ? divide_up(p->batches * 5, experts(p) * 4) : p->columns;
    return columns <= 64 ? power_of_two_from(columns) : round_up(columns, 64);
}

// Clock cycles, roughly. The rates are an H100's: a unit's share of the memory and of L2, in bytes for each cycle; the
// cycles that it takes to turn a tile into fragments; those of a multiply, for each column; and fixed costs.
static double wgmma_cost(const Adapter *adapter, const Product *p, const Tiling *t) {
    const u64 across = divide_up(typical_columns(p), t->width),
              sets = p->routes ? smaller(experts(p), p->batches) : p->batches;
    const u64 items = row_tiles(p, t) * across * sets * t->splits, tiles = t->multipliers * t->bands;
    const u64 busy = smaller(items, adapter->units), memory = stage_bytes(p, t) * busy / adapter->units / across / 14;
    const u64 cache = (stage_bytes(p, t) + 4 * t->width * IMAGE_ROW) / 36;
    const u64 multiplying = tiles * 2 * t->width,
              converting = tiles * (p->dense ? 30 : 120 + (format_shape(p->weights[0].format)->codebook ? 20 : 0)) *
                           (t->multipliers < 12 ? 5 : 4) / 4;
    const u64 compute =
        larger(multiplying, converting) + smaller(multiplying, converting) / (t->multipliers > 4 ? 3 : 1);
    const u64 item =
        divide_up(p->tiles, t->splits) * larger(larger(memory, cache), compute) + 1500 + tiles * t->width * 3;
    const u64 summing = t->splits > 1 ? 3000 + items * tiles * t->width * 64 / 10 / adapter->units : 0;
    return (double)(divide_up(items, adapter->units) * item + summing);
}

static bool fits_wgmma(const Adapter *adapter, const Product *p, const Tiling *t) {
    const u64 sums = t->bands * t->width / 2, most_sums = t->multipliers <= 8    ? 128
                                                          : t->multipliers == 12 ? 64 / t->bands
                                                                                 : 32 / t->bands / t->bands;
    const u64 shared =
        (p->dense ? 3 : 2) * t->multipliers * t->bands * slot_bytes(p) + 4 * t->width * IMAGE_ROW + SIGNAL_BYTES;
    return sums <= most_sums && shared <= adapter->group_shared_bytes && (t->bands == 2 || !p->gated);
}

static Tiling choose_wgmma(const Adapter *adapter, const Product *p) {
    Tiling best = {8, p->gated ? 2 : 1, 16, 1}, t;
    double least = 1e30;
    const u64 most_splits = p->routes ? 1 : smaller(p->tiles, MOST_SPLITS);
    for (t.width = 16; t.width <= clamped(power_of_two_from(typical_columns(p)), 16, 256); t.width *= 2)
        for (t.multipliers = 4; t.multipliers <= 16; t.multipliers += 4)
            for (t.bands = 1; t.bands <= 2; t.bands++) {
                const u64 items = row_tiles(p, &t) * divide_up(typical_columns(p), t.width) * p->batches;
                for (t.splits = 1;
                     fits_wgmma(adapter, p, &t) && t.splits <= clamped(adapter->units / items, 1, most_splits);
                     t.splits++) {
                    const double cost = wgmma_cost(adapter, p, &t);
                    if (cost < least) least = cost, best = t;
                }
            }
    return best;
}

static Tiling choose_portable(const Adapter *adapter, const Product *p) {
    Tiling t = {4, 2, clamped(power_of_two_from(typical_columns(p)), 16, adapter->is_cpu ? 16 : 64), 1};
    const u64 items = row_tiles(p, &t) * divide_up(typical_columns(p), t.width) * p->batches;
    if (!p->routes)
        t.splits = clamped(2 * (u64)adapter->units / items, 1, smaller(divide_up(p->tiles, 2), MOST_SPLITS));
    return t;
}

typedef struct {
    PackedInput packed;
    View pair_of_column, expert_of_tile, tile_count, partial_sums;
} Workspace;

static void describe_routes(Builder *b, const Workspace *w, Routes *routes) {
    routes->column_of_pair = address_of(b, &w->packed.column_of_pair);
    routes->pair_of_column = address_of(b, &w->pair_of_column);
    routes->expert_of_tile = address_of(b, &w->expert_of_tile);
    routes->tile_count = address_of(b, &w->tile_count);
}

// Each expert, and the set of pairs that have none, may end in a partial tile.
static bool emit_route(Builder *b, const Product *p, u64 width, Workspace *w) {
    const u64 tiles = p->batches / width + smaller(experts(p) + 1, p->batches);
    w->packed.columns = tiles * width;
    w->packed.column_of_pair = temporary(b, p->batches * sizeof(u32));
    w->pair_of_column = temporary(b, w->packed.columns * sizeof(u32));
    w->expert_of_tile = temporary(b, tiles * sizeof(u32));
    w->tile_count = temporary(b, sizeof(u32));
    start_launch(b, "route");
    constant(b, "WIDTH", width);
    RouteArgs args = {describe_ids(b, p), (u32)p->routes->extent[0], (u32)p->routes->extent[1]};
    describe_routes(b, w, &args.routes);
    const Grid grid = {
        .groups = 1, .threads = b->adapter->ptx ? 1024 : 256, .shared_bytes = 2 * (experts(p) + 1) * sizeof(u32)};
    return submit_launch(b, grid, &args, sizeof args);
}

static void start_tiles(Builder *b, const char *kernel, const Product *p, const Tiling *t, const Workspace *w,
                        ProductArgs *args) {
    start_product(b, kernel, p, band_multiple(p, t), args);
    args->packed = describe_packed(b, &w->packed);
    args->partial_sums = address_of(b, &w->partial_sums);
    args->shares = (u32)row_tiles(p, t);
    args->splits = (u32)t->splits;
    describe_routes(b, w, &args->routes);
    constant(b, "WIDTH", t->width);
}

// The rings take what shared memory there is: at least two stages of weights and four slabs of input.
static Grid shape_wgmma(Builder *b, const Product *p, const Tiling *t, u64 items) {
    const u64 room = b->adapter->group_shared_bytes - SIGNAL_BYTES - KIB(4), slab = t->width * IMAGE_ROW,
              stage = t->multipliers * t->bands * slot_bytes(p);
    const u64 depth = p->dense   ? clamped(room / (stage + slab), 3, 12)
                      : p->tiled ? clamped((room - smaller(7 * slab, room)) / stage, 2, 8)
                                 : 0;
    const u64 input_depth = clamped(((stage ? room : KIB(96)) - smaller(depth * stage, room)) / slab, 4, 16);
    const bool claims = t->multipliers == 8 && t->bands * t->width >= 128;
    for (u32 m = 0; p->dense && !p->routes && m < p->count; m++) reads_early(b, &p->weights[m]);
    constant(b, "DEPTH", depth);
    constant(b, "INPUT_DEPTH", input_depth);
    constant(b, "SLOT_BYTES", slot_bytes(p));
    constant(b, "STEPS_AHEAD", t->bands * t->width <= 64 && t->multipliers <= 12 && t->bands == 1 ? 4 : 2);
    constant(b, "CLAIMED_REGISTERS", claims ? 232 : 0);
    return (Grid){.groups = smaller(items, b->adapter->units),
                  .threads = 32 * (t->multipliers + (claims || p->dense ? 4 : 2)),
                  .shared_bytes = depth * stage + input_depth * slab + SIGNAL_BYTES};
}

bool emit_tile_product(Builder *b, const Product *p) {
    const bool wgmma = b->adapter->wgmma && (!p->dense || has_aligned_runs(&p->weights[0]));
    const Tiling t = wgmma ? choose_wgmma(b->adapter, p) : choose_portable(b->adapter, p);
    const u64 rows = product_bands(p, band_multiple(p, &t)) * BAND_ROWS;
    Workspace w = {.packed = {.batch_columns = round_up(p->columns, t.width),
                              .columns = round_up(p->columns, t.width) * p->batches}};
    if (p->routes && !emit_route(b, p, t.width, &w)) return false;
    if (!emit_pack(b, p, PACK_IMAGE, &w.packed)) return false;
    if (t.splits > 1)
        w.partial_sums = temporary(b, t.splits * (p->gated ? 2 : 1) * w.packed.columns * rows * sizeof(float));

    ProductArgs args;
    start_tiles(b, wgmma ? "wgmma_product" : "tile_product", p, &t, &w, &args);
    constant(b, "MULTIPLIERS", t.multipliers);
    constant(b, "BANDS", t.bands);
    constant(b, "SPLIT", t.splits > 1);
    const u64 items = row_tiles(p, &t) * t.splits * (w.packed.columns / t.width);
    const Grid grid =
        wgmma ? shape_wgmma(b, p, &t, items) : (Grid){items, 32 * t.multipliers, 4 * t.width * IMAGE_ROW, 128};
    if (!submit_launch(b, grid, &args, sizeof args)) return false;
    if (t.splits == 1) return true;

    start_tiles(b, "sum_splits", p, &t, &w, &args);
    return submit_launch(
        b, (Grid){.groups = divide_up(rows, 4 * (u64)THREADS) * p->columns * p->batches, .threads = THREADS}, &args,
        sizeof args);
}
