// Chooses the shape of kernels/attention/wgmma_attention.cl, and launches it.
#include "args/wgmma_attention.h"
#include "ops/attention/attention.h"

#define TEAM_ROWS 64
#define MOST_TEAM_SLABS 4 // of values, for which a team has the registers
#define MOST_SPLITS 64
#define THREADS 384 // two teams, and four warps that copy
#define MERGING_THREADS 256

static_assert(sizeof(WgmmaAttentionArgs) <= MAX_ARGS_BYTES, "a launch must hold the arguments");

typedef struct {
    u64 value_slabs, rows, row_tiles, groups, splits;
    u64 keys, depth; // of a stage, and of the ring
    u64 residents;   // work-groups on a unit
    u64 shared_bytes;
} Shape;

// Many rows make a split's partial results costly.
static u64 choose_splits(const Adapter *adapter, const Node *node, u64 groups) {
    const u64 fewest_keys = query_rows(node) < TEAM_ROWS ? 64 : 512;
    return clamped(smaller(adapter->units / groups, node->sources[KEYS].extent[1] / fewest_keys), 1, MOST_SPLITS);
}

// The longest stages of which at least two fit; none if the depth is 0.
static Shape choose_shape(const Adapter *adapter, const Node *node) {
    const View *keys = &node->sources[KEYS];
    const u64 key_slabs = divide_up(keys->extent[0], 64);
    Shape s = {.value_slabs = power_of_two_from(divide_up(node->sources[VALUES].extent[0], 64))};
    s.rows = s.value_slabs > MOST_TEAM_SLABS ? TEAM_ROWS : 2 * TEAM_ROWS;
    s.row_tiles = divide_up(query_rows(node), s.rows), s.groups = s.row_tiles * keys->extent[2] * keys->extent[3];
    s.splits = choose_splits(adapter, node, s.groups);

    // Small heads spend most of their time in the softmax, which two teams are too few to hide.
    const bool halves = keys->format == FORMAT_F16 && node->sources[VALUES].format == FORMAT_F16;
    s.residents = halves && key_slabs + s.value_slabs == 2 && s.groups > adapter->units ? 2 : 1;
    for (s.keys = s.value_slabs < MOST_TEAM_SLABS && key_slabs <= 3 ? 128 / s.residents : 64; s.keys >= 32; s.keys /= 2)
        for (s.depth = 3; s.depth >= 2; s.depth--) {
            s.shared_bytes = s.depth * ((key_slabs + s.value_slabs) * s.keys * 128 + 32) + key_slabs * s.rows * 128 +
                             divide_up(keys->extent[1], s.keys * s.splits);
            if (s.shared_bytes <= adapter->group_shared_bytes) return s;
        }
    return (Shape){};
}

// Heads that tile_attention also takes need rows and keys enough for a good part of the device.
bool suits_wgmma_attention(const Adapter *adapter, const Node *node) {
    const u64 key_size = node->sources[KEYS].extent[0], value_size = node->sources[VALUES].extent[0];
    if (!adapter->wgmma || divide_up(value_size, 2 * (u64)64) > MOST_TEAM_SLABS) return false;
    const Shape s = choose_shape(adapter, node);
    const bool fills = query_rows(node) >= TEAM_ROWS && 4 * s.groups * s.splits >= adapter->units - 4;
    return s.depth && (fills || larger(key_size, value_size) > LARGEST_TILE_HEAD);
}

bool splits_wgmma_attention(const Adapter *adapter, const Node *node) { return choose_shape(adapter, node).splits > 1; }

static AttentionArgs start_kernel(Builder *b, const char *kernel, const Node *node, const View *queries, const Shape *s,
                                  const View *partials) {
    AttentionArgs args = start_attention(b, kernel, node, queries);
    args.row_tiles = (u32)s->row_tiles, args.splits = (u32)s->splits, args.partials = address_of(b, partials);
    define_rows(b, node, 2, s->rows / 16);
    constant(b, "SPLIT", s->splits > 1);
    return args;
}

bool emit_wgmma_attention(Builder *b, const Node *node, const View *queries) {
    const View *sources = node->sources;
    const Shape s = choose_shape(b->adapter, node);
    const u64 rows = view_rows(queries), value_size = sources[VALUES].extent[0];
    const View partials =
        s.splits > 1 ? temporary(b, rows * s.splits * (value_size + PARTIAL_TAIL) * sizeof(float)) : (View){};
    WgmmaAttentionArgs args = {.attention = start_kernel(b, "wgmma_attention", node, queries, &s, &partials)};
    for (int i = KEYS; i <= VALUES; i++)
        if (sources[i].format == FORMAT_F16 && !map_slabs(b, &sources[i], (u32)s.keys, &args.caches[i - KEYS]))
            return false;
    constant(b, "VALUE_SLABS", s.value_slabs);
    constant(b, "KEYS_PER_STAGE", s.keys);
    constant(b, "RESIDENTS", s.residents);
    constant(b, "HANDS_OVER", node->result.format == FORMAT_F16);
    constant(b, "DEPTH", s.depth);
    constant(b, "WHOLE_STAGES", sources[KEYS].extent[1] % s.keys == 0);
    const Grid grid = {.groups = s.groups * s.splits,
                       .threads = THREADS,
                       .shared_bytes = s.shared_bytes,
                       .registers = s.residents > 1 ? 80 : 0};
    if (!submit_launch(b, grid, &args, sizeof args)) return false;
    if (s.splits == 1) return true;

    const AttentionArgs merging = start_kernel(b, "merge_splits", node, queries, &s, &partials);
    const Grid merging_grid = {.groups = rows * divide_up(value_size, 128),
                               .threads = MERGING_THREADS,
                               .shared_bytes = sizeof(float[2][MERGING_THREADS][4])};
    return submit_launch(b, merging_grid, &merging, sizeof merging);
}
