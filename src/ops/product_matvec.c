// Chooses and launches kernels/product/matvec.cl.
#include "base/knob.h"
#include "ops/product.h"

#define MOST_COLUMNS 4
#define MOST_DEPTH 4
#define BASELINE_EXCHANGE KIB(2) // of shared memory, which lanes need without sub-groups

typedef struct {
    u64 columns, warps, shares, depth, registers;
    bool staged, resident;
} Shape;

static u64 record_bytes(const Product *p) { return p->tiles * (p->dense ? FLOAT_RECORD : BYTE_RECORD); }
static u64 sides(const Product *p) { return p->fusion->gated ? 2 : 1; }
static u64 launch_sets(const Product *p, const Shape *s) { return divide_up(p->columns, s->columns) * p->batches; }

static u64 shared_bytes(const Product *p, const Shape *s) {
    const u64 slots = divide_up(product_bands(p, 1), s->shares) * sides(p) + s->warps;
    return MATVEC_HEADER + (p->tiled ? s->warps * s->depth * p->slot_bytes : 0) + (s->staged ? record_bytes(p) : 0) +
           slots * s->columns * MATVEC_PARTIAL;
}

// One work-group on each unit, with as many tiles waiting in its rings as half the unit's shared memory holds.
static bool choose_resident(const Adapter *adapter, const Product *p, Shape *s) {
    const u64 limit = resident_shared_limit(adapter);
    if (!adapter->bulk_copy || launch_sets(p, s) > adapter->units) return false;
    s->shares = adapter->units / launch_sets(p, s), s->resident = true;
    const u64 tiles = divide_up(product_bands(p, 1), s->shares) * sides(p) * p->tiles;
    for (s->warps = knob("WARPS", 16); s->warps >= 4; s->warps -= 4) {
        const u64 wanted = smaller(divide_up(tiles, s->warps), knob("DEPTH", MOST_DEPTH));
        s->registers = s->warps == 16 ? 64 : s->warps == 12 ? 80 : 128;
        for (s->depth = wanted; s->depth >= smaller(wanted, knob("MIN_DEPTH", 2)); s->depth--) {
            if (shared_bytes(p, s) > limit) continue;
            if (!p->tiled)
                s->depth = p->dense && rows_aligned(&p->nodes[0]->sources[0], 16) && p->length % 8 == 0
                               ? knob("DENSE_DEPTH", 2)
                               : 0;
            return true;
        }
    }
    return false;
}

// Several work-groups on each unit hide the latency of direct loads.
static Shape choose_crowd(const Adapter *adapter, const Product *p, Shape s) {
    const u64 limit = smaller(adapter->group_shared_bytes, KIB(48)) - BASELINE_EXCHANGE, bands = product_bands(p, 1);
    s.shares = clamped(divide_up(knob("CROWD", 4) * (u64)adapter->units, launch_sets(p, &s)), 1, bands);
    s.warps = adapter->is_cpu ? 1 : smaller(power_of_two_from(divide_up(bands, s.shares) * sides(p) * p->tiles), 8);
    s.staged &= record_bytes(p) + KIB(8) <= limit;
    while (shared_bytes(p, &s) > limit && s.shares < bands) s.shares = smaller(2 * s.shares, bands);
    return s;
}

static Shape choose_shape(const Adapter *adapter, const Product *p) {
    const Shape start = {.columns = smaller(power_of_two_from(p->columns), MOST_COLUMNS), .staged = p->columns == 1};
    Shape s = start;
    if (choose_resident(adapter, p, &s)) return s;
    s.staged = false;
    return start.staged && choose_resident(adapter, p, &s) ? s : choose_crowd(adapter, p, start);
}

bool emit_matvec(Builder *b, const Product *p) {
    const Shape s = choose_shape(b->adapter, p);
    const u32 packing = p->dense ? PACK_FLOATS : PACK_BYTES;
    PackedInput packed = {.batch_columns = p->columns, .columns = p->columns * p->batches};
    if (!s.staged && !emit_pack(b, p, packing, &packed)) return false;

    ProductArgs args;
    start_product(b, "matvec", p, 1, &args);
    args.input = describe_input(b, p, packing);
    args.packed = describe_packed(b, &packed);
    args.shares = (u32)s.shares;
    constant(b, "STAGED", s.staged);
    constant(b, "COLUMNS", s.columns);
    constant(b, "MANY_OUTPUTS", divide_up(args.bands, s.shares) * BAND_ROWS * s.columns > 32 * s.warps);
    constant(b, "DEPTH", s.depth);
    constant(b, "PACE", knob("PACE", 1));
    constant(b, "SLOT_BYTES", p->tiled && s.depth ? p->slot_bytes : 0);
    const Grid grid = {s.shares * launch_sets(p, &s), 32 * s.warps,
                       s.resident ? resident_shared_bytes(b->adapter, shared_bytes(p, &s)) : shared_bytes(p, &s),
                       s.registers};
    return submit_launch(b, grid, &args, sizeof args);
}
