// Chooses and launches the products that take shares of the bands: kernels/product/matvec.cl and narrow_product.cl.
#include "ops/choice.h"
#include "ops/product/product.h"

#define MOST_COLUMNS 4
#define MOST_DEPTH 6
#define NARROW_RINGS KIB(120) // more requests in flight only delay the loads of the launch that packs
#define MOST_RANKED_BY_ALL 32
#define MOST_ROUNDS 32
#define ALL_GRIDS KIB(32)
#define BASELINE_EXCHANGE KIB(2) // of shared memory, which lanes need without sub-groups

typedef struct {
    u64 columns, warps, shares, depth;
    bool narrow, staged, resident;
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
    if (p->tiled) return p->slot_bytes;
    const u64 half_padding = p->band_height == BAND_ROWS ? 32 : 64;
    return p->band_height * (p->slot_bytes / BAND_ROWS + (p->weights[0].format == FORMAT_F32 ? 16 : half_padding));
}

// Each has a place in shared memory. Matrices of one format share the first one's.
static u64 grid_places(const Product *p, const Shape *s) {
    u64 places = 0;
    for (u32 m = 0; s->resident && p->tiled && m < p->count; m++) {
        const Format format = p->weights[m].format;
        if (has_grid(format) && (m < 1 || format != p->weights[0].format) && (m < 2 || format != p->weights[1].format))
            places = m + 1;
    }
    return places;
}

static u64 grid_bytes(const Product *p, const Shape *s) {
    return grid_places(p, s) ? ALL_GRIDS / power_of_two_from(grid_places(p, s)) : 0;
}

static u64 rings_start(const Product *p, const Shape *s) {
    return MATVEC_HEADER + grid_places(p, s) * grid_bytes(p, s);
}

static u64 shared_bytes(const Product *p, const Shape *s) {
    const u64 sets = s->narrow ? share_bands(p, s) * s->warps : (share_bands(p, s) + s->warps) * 4;
    const u64 partials = sets * s->columns * p->band_height + (p->slots > 1 ? share_outputs(p, s) : 0);
    const u64 ranking = p->choices * RANKING_BYTES; // lies where the sums will
    return rings_start(p, s) + s->warps * s->depth * slot_bytes(p) + (s->staged ? record_bytes(p) : 0) +
           larger(partials * sizeof(float), ranking);
}

// Summing slots takes a thread for each output.
static bool fits(const Product *p, const Shape *s, u64 limit) {
    return shared_bytes(p, s) <= limit && (p->slots == 1 || share_outputs(p, s) <= 32 * s->warps);
}

// As deep as fits.
static bool choose_depth(const Product *p, u64 limit, Shape *s) {
    const bool ringed = p->tiled || (p->dense && has_aligned_runs(&p->weights[0]));
    const u64 deepest = s->narrow ? clamped(NARROW_RINGS / s->warps / slot_bytes(p), 2, MOST_DEPTH) : MOST_DEPTH;
    s->depth = ringed ? smaller(divide_up(share_bands(p, s) * p->tiles, s->warps), deepest) : 0;
    while (s->depth > 1 && !fits(p, s, limit)) s->depth--;
    return fits(p, s, limit);
}

// One work-group on each unit, with as many tiles waiting in its rings as half the unit's shared memory holds.
// Few warps with deep rings are best, unless there is more to compute for each byte.
static bool choose_resident(const Adapter *adapter, const Product *p, Shape *s) {
    if (!adapter->bulk_copy || launch_sets(p, s) > adapter->units) return false;
    s->shares = adapter->units / launch_sets(p, s), s->resident = true;
    const BlockShape *shape = format_shape(p->weights[0].format);
    s->warps = shape->codebook || (!p->dense && !shape->low_bits) ? 12 : 8;
    if (shape->low_bits == 1 && !p->routes) s->warps = 16;
    if (p->dense && share_bands(p, s) * p->tiles > 2 * s->warps) s->warps = 7; // makes room for a third slot
    return choose_depth(p, resident_shared_limit(adapter), s);
}

// Several work-groups on each unit hide the latency of direct loads.
static Shape choose_crowd(const Adapter *adapter, const Product *p, Shape s) {
    const u64 limit = smaller(adapter->group_shared_bytes, KIB(48)) - BASELINE_EXCHANGE, bands = product_bands(p, 1);
    s.shares = clamped(divide_up(adapter->crowd.groups * (u64)adapter->units, launch_sets(p, &s)), 1, bands);
    s.warps = smaller(power_of_two_from(share_bands(p, &s) * p->tiles), adapter->crowd.warps);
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
    const u64 sets = divide_up(p->columns, MOST_COLUMNS) * p->batches;
    if (!p->dense || (p->columns > MOST_COLUMNS && product_bands(p, 1) * sets > adapter->units)) return;
    p->band_height = 8;
    while (p->band_height > 1 && 2 * product_bands(p, 1) * sets <= adapter->units) p->band_height /= 2;
}

// Under dependent launch, a launch of its own costs the choice less than ranking many experts in every work-group.
static bool chooses(const Builder *b, const Product *p, const Shape *s) {
    return p->fusion->chooses && s->staged &&
           (!b->adapter->dependent_launch || p->weights[0].extent[2] <= MOST_RANKED_BY_ALL);
}

// A launch that must wait for its experts' ids can fetch nothing before it is released.
static bool starts_early(Builder *b, const Product *p, const Shape *s) {
    if (p->routes && written_by_last_launch(b, p->routes)) return false;
    if (p->routes) reads_early(b, p->routes);
    for (u32 m = 0; m < p->count && s->depth && !p->tiled; m++) reads_early(b, &p->weights[m]);
    return true;
}

// It can often read its input, though, which would otherwise queue behind the first weights.
static bool stages_early(Builder *b, const Product *p, const Shape *s) {
    if (!s->staged || p->norm || written_by_last_launch(b, &p->input)) return false;
    reads_early(b, &p->input);
    return true;
}

static bool emit_shares(Builder *b, const Product *p, Shape s) {
    const u32 packing = s.narrow ? PACK_HALVES : p->dense ? PACK_FLOATS : PACK_BYTES;
    PackedInput packed = {.batch_columns = p->columns, .columns = p->columns * p->batches};
    if (!p->routes) use_lookahead(b, &p->weights[0]);
    if (p->fusion->chooses && !chooses(b, p, &s) && !emit_choice(b, p->fusion->before + 1)) return false;
    if (!s.staged && !emit_pack(b, p, packing, &packed)) return false;

    ProductArgs args;
    start_product(b, s.narrow ? "narrow_product" : "matvec", p, 1, &args);
    args.input = describe_input(b, p, packing);
    args.packed = describe_packed(b, &packed);
    args.shares = (u32)s.shares;
    const bool early = !chooses(b, p, &s) && starts_early(b, p, &s);
    constant(b, "EARLY", early);
    constant(b, "COLD_ARGUMENTS", !s.narrow);
    constant(b, "EARLY_INPUT", !early && stages_early(b, p, &s));
    constant(b, "BANDS_FIRST", s.narrow);
    constant(b, "STAGED", s.staged);
    constant(b, "COLUMNS", s.columns);
    constant(b, "WIDTH", s.columns);
    constant(b, "SLOTS", p->slots);
    constant(b, "MANY_OUTPUTS", !s.narrow && share_outputs(p, &s) > 32 * s.warps);
    constant(b, "GRIDS_START", MATVEC_HEADER);
    constant(b, "RINGS_START", rings_start(p, &s));
    constant(b, "GRID_BYTES", grid_bytes(p, &s));
    constant(b, "DEPTH", s.depth);
    constant(b, "SLOT_BYTES", s.depth ? slot_bytes(p) : 0);
    constant(b, "CHOOSES", chooses(b, p, &s));
    if (chooses(b, p, &s)) args.choice = describe_choice(b, p->fusion->before + 1);
    Grid grid = {s.shares * launch_sets(p, &s) + chooses(b, p, &s), 32 * s.warps, shared_bytes(p, &s),
                 s.staged ? 64 : 128};
    if (s.resident) make_resident(b->adapter, s.narrow ? 2 * PRODUCT_REGISTERS : PRODUCT_REGISTERS, &grid);
    if (!submit_launch(b, grid, &args, sizeof args)) return false;

    // The choice is in memory before the next launch starts, which can therefore read it early.
    if (chooses(b, p, &s)) b->launches.items[b->launches.count - 1].admits_late = true;
    return true;
}

bool emit_matvec(Builder *b, Product *p) {
    lower_bands(b->adapter, p);
    return emit_shares(b, p, choose_shape(b->adapter, p));
}

// Turning weights into halves takes twice the warps, so a work-group has its unit to itself. A matrix too tall for one
// on each unit takes several rounds of them.
bool emit_narrow_product(Builder *b, const Product *p) {
    const Adapter *adapter = b->adapter;
    const Shape start = {.columns = p->columns <= 4 ? 4 : 8, .narrow = true};
    Shape s = start;
    s.warps = 16, s.resident = true;
    for (s.shares = adapter->units; adapter->bulk_copy && s.shares <= MOST_ROUNDS * (u64)adapter->units;
         s.shares += adapter->units)
        if (choose_depth(p, adapter->group_shared_bytes - KIB(4), &s) && (s.depth != 1 || share_bands(p, &s) <= 8))
            return emit_shares(b, p, s);
    return emit_shares(b, p, choose_crowd(adapter, p, start));
}
