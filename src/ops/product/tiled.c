// Launches the products that cut their results into tiles.
#include "args/dense_product.h"
#include "ops/handover.h"
#include "ops/product/bounds.h"
#include "ops/product/tiling.h"
#include "ops/row_multiply.h"

#define THREADS 128

static_assert(sizeof(DenseProductArgs) <= MAX_ARGS_BYTES, "a launch must hold the arguments");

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
    constant(b, "SPLIT", t->splits > 1);
}

static Grid shape_wgmma(Builder *b, const Product *p, const Tiling *t, u64 items) {
    const Rings rings = choose_rings(b->adapter, p, t);
    const bool claims = t->multipliers == 8 && t->bands * t->width >= 128; // more registers than an even share
    constant(b, "DEPTH", rings.weight_depth);
    constant(b, "INPUT_DEPTH", rings.input_depth);
    constant(b, "SLOT_BYTES", rings.slot_bytes);
    constant(b, "STEPS_AHEAD", t->width <= 64 && t->multipliers <= 12 && t->bands == 1 ? 4 : 2);
    constant(b, "CLAIMED_REGISTERS", claims ? 232 : 0);
    return (Grid){.groups = smaller(items, b->adapter->units / t->cluster * t->cluster),
                  .threads = 32 * (t->multipliers + (claims ? 4 : 2)),
                  .shared_bytes = rings.shared_bytes};
}

static View float_records(const Product *p, const PackedInput *packed) {
    const u64 *extent = p->first->result.extent, length = p->tiles * TILE_LENGTH;
    return reshaped(&packed->values, p->routes ? (u64[]){length, packed->columns, 1, 1}
                                               : (u64[]){length, packed->batch_columns, extent[2], extent[3]});
}

static bool submit_dense(Builder *b, const Product *p, const Tiling *t, const Workspace *w, Grid grid,
                         const ProductArgs *product) {
    DenseProductArgs args = {.product = *product};
    for (u32 m = 0; m < p->count; m++) {
        if (!p->routes) reads_early(b, &p->weights[m]);
        if (!map_slabs(b, &p->weights[m], TEAM_ROWS, &args.maps[m])) return false;
    }
    if (p->unpacked || p->weights[0].format == FORMAT_F32) {
        const View input = p->unpacked ? p->input : float_records(p, &w->packed);
        if (!map_slabs(b, &input, (u32)(t->width / t->cluster), &args.maps[MAX_MATRICES])) return false;
    }
    return submit_launch(b, grid, &args, sizeof args);
}

static u64 padded_rows(const Product *p, const Tiling *t) { return product_bands(p, band_multiple(p, t)) * BAND_ROWS; }

static bool prepare_tiles(Builder *b, const Product *p, const Tiling *t, u32 packing, Workspace *w) {
    const u64 columns = round_up(p->columns, t->width);
    *w = (Workspace){.packed = {.factors = p->scales, .batch_columns = columns, .columns = columns * p->batches}};
    if ((p->routes && !emit_route(b, p, t->width, w)) || (!p->unpacked && !emit_pack(b, p, packing, &w->packed)))
        return false;
    if (t->splits > 1)
        w->partial_sums =
            temporary(b, t->splits * (p->gated ? 2 : 1) * w->packed.columns * padded_rows(p, t) * sizeof(float));
    return true;
}

static u64 item_count(const Product *p, const Tiling *t, const Workspace *w) {
    return row_tiles(p, t) * t->splits * (w->packed.columns / t->width);
}

static bool sum_splits(Builder *b, const Product *p, const Tiling *t, const Workspace *w) {
    if (t->splits == 1) return true;
    ProductArgs args;
    start_tiles(b, "sum_splits", p, t, w, &args);
    const Grid grid = {.groups = divide_up(padded_rows(p, t), 4 * (u64)THREADS) * p->columns * p->batches,
                       .threads = THREADS};
    return submit_launch(b, grid, &args, sizeof args);
}

bool emit_tile_product(Builder *b, Product *p) {
    const Tiling t = choose_tiling(b->adapter, p);
    const bool mapped = t.wgmma && p->dense;
    Workspace w;
    const u32 packing = !mapped ? PACK_IMAGE : p->weights[0].format == FORMAT_F32 ? PACK_FLOATS : PACK_LINES;
    if (!prepare_tiles(b, p, &t, packing, &w)) return false;

    const bool hands_over = t.splits == 1 && find_receiver(b, p->fusion->after) && is_worth_bounding(b, p);
    if (hands_over && !emit_bounds(b, p, &w.partial_sums)) return false;
    if (hands_over) p->results[0] = hand_over(b, p->fusion->after, true);

    ProductArgs args;
    start_tiles(b, mapped ? "wgmma_dense" : t.wgmma ? "wgmma_product" : "tile_product", p, &t, &w, &args);
    constant(b, "HANDS_OVER", hands_over);
    constant(b, "MULTIPLIERS", t.multipliers);
    constant(b, "BANDS", t.bands);
    constant(b, "CLUSTER", t.cluster);
    constant(b, "SPARE_REGISTERS", t.wgmma && t.multipliers <= 8 ? 64 : 32);
    const u64 items = item_count(p, &t, &w);
    const Grid grid =
        t.wgmma ? shape_wgmma(b, p, &t, items) : (Grid){items, 32 * t.multipliers, 4 * t.width * IMAGE_ROW, 128};
    if (!(mapped ? submit_dense(b, p, &t, &w, grid, &args) : submit_launch(b, grid, &args, sizeof args))) return false;
    if (p->routes) b->last_route.end = b->launches.count;
    return sum_splits(b, p, &t, &w);
}

// A thread has registers for 64 sums. Shared memory holds the panels, and at the end 16 sums for each of its rows.
bool emit_row_product(Builder *b, const Product *p) {
    const u64 sides = p->gated ? 2 : 1;
    const u64 columns = p->routes ? divide_up(p->batches, p->weights[0].extent[2]) : p->columns;
    const Tiling t = {.multipliers = ROW_PRODUCT_THREADS / 32 * sides,
                      .bands = 2,
                      .width = clamped(power_of_two_from(columns), PANEL, 64 / sides),
                      .splits = 1,
                      .cluster = 1};
    Workspace w;
    if (!prepare_tiles(b, p, &t, PACK_HALVES, &w)) return false;
    ProductArgs args;
    start_tiles(b, "row_product", p, &t, &w, &args);
    define_row_multiply(b);
    const Grid grid = {.groups = item_count(p, &t, &w),
                       .threads = ROW_PRODUCT_THREADS,
                       .shared_bytes = sides * PANEL * ROW_PRODUCT_THREADS * sizeof(float),
                       .registers = row_multiply_registers(b->adapter)};
    if (p->routes) b->last_route.end = b->launches.count + 1;
    return submit_launch(b, grid, &args, sizeof args);
}

// Shared memory holds a chunk of each row and column, and at the end the warps' sums.
bool emit_float_product(Builder *b, const Product *p) {
    const Tiling t = choose_float_tiling(b->adapter, p);
    Workspace w;
    if (!prepare_tiles(b, p, &t, PACK_FLOATS, &w)) return false;
    ProductArgs args;
    start_tiles(b, "float_product", p, &t, &w, &args);
    Grid grid = {.groups = item_count(p, &t, &w),
                 .threads = b->adapter->is_cpu ? 32
                            : p->gated         ? 128
                                               : 256,
                 .shared_bytes = (t.multipliers * BAND_ROWS + t.width) * (FLOAT_CHUNK + 4) * sizeof(float)};
    // Work-groups that start early would crowd onto the units that are free first.
    if (b->adapter->dependent_launch && grid.groups <= 2 * (u64)b->adapter->units)
        grid.shared_bytes =
            larger(grid.shared_bytes, b->adapter->unit_shared_bytes / (1 + divide_up(grid.groups, b->adapter->units)));
    return submit_launch(b, grid, &args, sizeof args) && sum_splits(b, p, &t, &w);
}
