// Chooses and launches kernels/product/matvec.cl.
#include "base/knob.h"
#include "ops/product.h"

#define MOST_COLUMNS 4
#define MOST_DEPTH 6
#define BASELINE_EXCHANGE KIB(2) // of shared memory, which lanes need without sub-groups

typedef struct {
    u64 columns, warps, shares, depth;
    bool staged, resident;
} Shape;

static u64 record_bytes(const Product *p) { return p->slots * p->tiles * (p->dense ? FLOAT_RECORD : BYTE_RECORD); }
static u64 launch_sets(const Product *p, const Shape *s) {
    return divide_up(p->columns, s->columns) * p->batches / p->slots;
}
static u64 share_bands(const Product *p, const Shape *s) {
    return divide_up(product_bands(p, 1), s->shares) * (p->gated ? 2 : p->slots);
}
static u64 share_outputs(const Product *p, const Shape *s) {
    return share_bands(p, s) / (p->gated ? 2 : 1) * p->band_height * s->columns;
}

// Dense rows are padded, so that the two which one load instruction covers fall into different banks.
static u64 slot_bytes(const Product *p) {
    const u64 row = p->slot_bytes / BAND_ROWS;
    return p->tiled ? p->slot_bytes : p->band_height * (row + (p->weights[0].format == FORMAT_F32 ? 16 : 64));
}

static u64 shared_bytes(const Product *p, const Shape *s) {
    const u64 partials =
        (share_bands(p, s) + s->warps) * s->columns * p->band_height * 4 + (p->slots > 1 ? share_outputs(p, s) : 0);
    return MATVEC_HEADER + s->warps * s->depth * slot_bytes(p) + (s->staged ? record_bytes(p) : 0) +
           partials * sizeof(float);
}

// Summing slots takes a thread for each output.
static bool fits(const Product *p, const Shape *s, u64 limit) {
    return shared_bytes(p, s) <= limit && (p->slots == 1 || share_outputs(p, s) <= 32 * s->warps);
}

// One work-group on each unit, with as many tiles waiting in its rings as half the unit's shared memory holds.
static bool choose_resident(const Adapter *adapter, const Product *p, Shape *s) {
    if (!adapter->bulk_copy || launch_sets(p, s) > adapter->units) return false;
    s->shares = adapter->units / launch_sets(p, s), s->resident = true;
    const bool ringed = p->tiled || (p->dense && has_aligned_runs(&p->weights[0]));
    const u64 tiles = share_bands(p, s) * p->tiles;
    for (s->warps = tiles <= knob("FEW", 0) ? 8 : knob("WARPS", 16); s->warps >= 4; s->warps -= 4) {
        const u64 wanted = ringed ? smaller(divide_up(tiles, s->warps), knob("DEPTH", MOST_DEPTH)) : 0;
        for (u64 depth = wanted + 1; depth-- > smaller(wanted, knob("MIN_DEPTH", 2));) {
            s->depth = depth;
            if (fits(p, s, resident_shared_limit(adapter))) return true;
        }
    }
    return false;
}

// Several work-groups on each unit hide the latency of direct loads.
static Shape choose_crowd(const Adapter *adapter, const Product *p, Shape s) {
    const u64 limit = smaller(adapter->group_shared_bytes, KIB(48)) - BASELINE_EXCHANGE, bands = product_bands(p, 1);
    s.shares = clamped(divide_up(knob("CROWD", 4) * (u64)adapter->units, launch_sets(p, &s)), 1, bands);
    s.warps = adapter->is_cpu ? 1 : smaller(power_of_two_from(share_bands(p, &s) * p->tiles), 8);
    s.warps = larger(s.warps, divide_up(p->slots * p->band_height, 32));
    s.staged &= record_bytes(p) + KIB(8) <= limit;
    while (!fits(p, &s, limit) && s.shares < bands) s.shares = smaller(2 * s.shares, bands);
    return s;
}

static Shape choose_shape(const Adapter *adapter, const Product *p) {
    const Shape start = {.columns = smaller(power_of_two_from(p->columns), MOST_COLUMNS), .staged = p->columns == 1};
    Shape s = start;
    if (p->columns <= MOST_COLUMNS && choose_resident(adapter, p, &s)) return s;
    s.staged = false;
    return start.staged && choose_resident(adapter, p, &s) ? s : choose_crowd(adapter, p, start);
}

// Dense bands are low enough for a tile to fit a ring, and for a small matrix to reach every unit.
static void lower_bands(const Adapter *adapter, Product *p) {
    if (!p->dense || p->columns > MOST_COLUMNS) return;
    p->band_height = 8;
    while (p->band_height > 1 && 2 * product_bands(p, 1) * p->batches <= adapter->units) p->band_height /= 2;
}

// A launch that must wait for its experts' ids can fetch nothing before it is released.
static bool starts_early(Builder *b, const Product *p, const Shape *s) {
    if (p->routes && written_by_last_launch(b, p->routes)) return false;
    if (p->routes) reads_early(b, p->routes);
    for (u32 m = 0; m < p->count && s->depth && !p->tiled; m++) reads_early(b, &p->weights[m]);
    return true;
}

bool emit_matvec(Builder *b, Product *p) {
    lower_bands(b->adapter, p);
    const Shape s = choose_shape(b->adapter, p);
    const u32 packing = p->dense ? PACK_FLOATS : PACK_BYTES;
    PackedInput packed = {.batch_columns = p->columns, .columns = p->columns * p->batches};
    if (!s.staged && !emit_pack(b, p, packing, &packed)) return false;

    ProductArgs args;
    start_product(b, "matvec", p, 1, &args);
    args.input = describe_input(b, p, packing);
    args.packed = describe_packed(b, &packed);
    args.shares = (u32)s.shares;
    constant(b, "EARLY", starts_early(b, p, &s));
    constant(b, "STAGED", s.staged);
    constant(b, "COLUMNS", s.columns);
    constant(b, "SLOTS", p->slots);
    constant(b, "MANY_OUTPUTS", share_outputs(p, &s) > 32 * s.warps);
    constant(b, "DEPTH", s.depth);
    constant(b, "PACE", knob("PACE", 1));
    constant(b, "READ_ONCE", knob("ONCE", 1));
    constant(b, "SLOT_BYTES", s.depth ? slot_bytes(p) : 0);
    Grid grid = {.groups = s.shares * launch_sets(p, &s), .threads = 32 * s.warps, .shared_bytes = shared_bytes(p, &s)};
    grid.registers = 128;
    if (s.resident) make_resident(b->adapter, &grid);
    return submit_launch(b, grid, &args, sizeof args);
}
