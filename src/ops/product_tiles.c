// Launches the products that cut their results into tiles.
#include "ops/tiling.h"

#define THREADS 128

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

// The products of one layer follow each other, so the sorted pairs are usually still in scratch memory.
static bool already_routed(const Builder *b, const Product *p, u64 width, const Workspace *w) {
    return b->last_route.end == b->launches.count && same_value(&b->last_route.ids, p->routes) &&
           !written_by_last_launch(b, p->routes) && b->last_route.experts == p->weights[0].extent[2] &&
           b->last_route.width == width && b->last_route.offset == w->packed.column_of_pair.offset;
}

// Each expert, and the set of pairs that have none, may end in a partial tile.
static bool emit_route(Builder *b, const Product *p, u64 width, Workspace *w) {
    const u64 tiles = p->batches / width + smaller(p->weights[0].extent[2] + 1, p->batches);
    w->packed.columns = tiles * width;
    w->packed.column_of_pair = temporary(b, p->batches * sizeof(u32));
    w->pair_of_column = temporary(b, w->packed.columns * sizeof(u32));
    w->expert_of_tile = temporary(b, tiles * sizeof(u32));
    w->tile_count = temporary(b, sizeof(u32));
    if (already_routed(b, p, width, w)) return true;
    b->last_route = (Route){*p->routes, p->weights[0].extent[2], width, w->packed.column_of_pair.offset, 0};
    start_launch(b, "route");
    constant(b, "WIDTH", width);
    RouteArgs args = {describe_ids(b, p), (u32)p->routes->extent[0], (u32)p->routes->extent[1]};
    describe_routes(b, w, &args.routes);
    const Grid grid = {.groups = 1,
                       .threads = b->adapter->ptx ? 1024 : 256,
                       .shared_bytes = 2 * (p->weights[0].extent[2] + 1) * sizeof(u32)};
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

static Grid shape_wgmma(Builder *b, const Product *p, const Tiling *t, u64 items) {
    const Rings rings = choose_rings(b->adapter, p, t);
    const bool claims = t->multipliers == 8 && t->bands * t->width >= 128; // more registers than an even share
    for (u32 m = 0; p->dense && !p->routes && m < p->count; m++) reads_early(b, &p->weights[m]);
    constant(b, "DEPTH", rings.weight_depth);
    constant(b, "INPUT_DEPTH", rings.input_depth);
    constant(b, "SLOT_BYTES", rings.slot_bytes);
    constant(b, "STEPS_AHEAD", t->width <= 64 && t->multipliers <= 12 && t->bands == 1 ? 4 : 2);
    constant(b, "CLAIMED_REGISTERS", claims ? 232 : 0);
    return (Grid){.groups = smaller(items, b->adapter->units),
                  .threads = 32 * (t->multipliers + (claims || p->dense ? 4 : 2)),
                  .shared_bytes = rings.shared_bytes};
}

bool emit_tile_product(Builder *b, const Product *p) {
    const Tiling t = choose_tiling(b->adapter, p);
    const u64 rows = product_bands(p, band_multiple(p, &t)) * BAND_ROWS;
    Workspace w = {.packed = {.batch_columns = round_up(p->columns, t.width),
                              .columns = round_up(p->columns, t.width) * p->batches}};
    if (p->routes && !emit_route(b, p, t.width, &w)) return false;
    if (!emit_pack(b, p, PACK_IMAGE, &w.packed)) return false;
    if (t.splits > 1)
        w.partial_sums = temporary(b, t.splits * (p->gated ? 2 : 1) * w.packed.columns * rows * sizeof(float));

    ProductArgs args;
    start_tiles(b, t.wgmma ? "wgmma_product" : "tile_product", p, &t, &w, &args);
    constant(b, "MULTIPLIERS", t.multipliers);
    constant(b, "BANDS", t.bands);
    constant(b, "SPLIT", t.splits > 1);
    const u64 items = row_tiles(p, &t) * t.splits * (w.packed.columns / t.width);
    const Grid grid =
        t.wgmma ? shape_wgmma(b, p, &t, items) : (Grid){items, 32 * t.multipliers, 4 * t.width * IMAGE_ROW, 128};
    if (!submit_launch(b, grid, &args, sizeof args)) return false;
    if (p->routes) b->last_route.end = b->launches.count;
    if (t.splits == 1) return true;

    start_tiles(b, "sum_splits", p, &t, &w, &args);
    return submit_launch(
        b, (Grid){.groups = divide_up(rows, 4 * (u64)THREADS) * p->columns * p->batches, .threads = THREADS}, &args,
        sizeof args);
}

// Shared memory holds a chunk of each row and column, and at the end the warps' sums.
bool emit_float_product(Builder *b, const Product *p) {
    const u64 bands = 2, rows = bands * BAND_ROWS, width = 16, warps = b->adapter->is_cpu ? 1 : p->gated ? 4 : 8;
    PackedInput packed = {.batch_columns = round_up(p->columns, width),
                          .columns = round_up(p->columns, width) * p->batches};
    if (!emit_pack(b, p, PACK_FLOATS, &packed)) return false;
    ProductArgs args;
    start_product(b, "float_product", p, bands, &args);
    args.packed = describe_packed(b, &packed);
    constant(b, "WIDTH", width);
    Grid grid = {.groups = args.bands / bands * (packed.columns / width),
                 .threads = 32 * warps,
                 .shared_bytes = (rows + width) * (FLOAT_CHUNK + 4) * sizeof(float)};
    // Work-groups that start early would crowd onto the units that are free first.
    if (b->adapter->dependent_launch && grid.groups <= b->adapter->units)
        grid.shared_bytes = larger(grid.shared_bytes, b->adapter->unit_shared_bytes / 2);
    return submit_launch(b, grid, &args, sizeof args);
}
