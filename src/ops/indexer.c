// LIGHTNING_INDEXER: kernels/indexer.cl.
#include "args/indexer.h"
#include "ops/ops.h"

enum { QUERIES, KEYS, WEIGHTS, MASK };

#define MOST_LANE_KEYS 4

static u64 work_groups(const View *result, u64 lane_keys) {
    return divide_up(result->extent[0], 32 * lane_keys) * view_rows(result);
}

static const char *refusal(const Node *node) {
    const View *s = node->sources;
    const u64 *q = s[QUERIES].extent, keys = s[KEYS].extent[2], masks = s[MASK].extent[3];
    if (s[QUERIES].format != FORMAT_F32 || s[WEIGHTS].format != FORMAT_F32 || s[MASK].format != FORMAT_F16 ||
        node->result.format != FORMAT_F32 || !(is_float_format(s[KEYS].format) || is_block_format(s[KEYS].format)))
        return "it takes F32, an F16 mask, and float or quantized keys";
    for (u32 i = QUERIES; i <= MASK; i++)
        if (!has_dense_rows(&s[i])) return "its rows are not dense";
    if (!has_extents(&s[KEYS], q[0], 1, keys, q[3]) || !has_extents(&s[WEIGHTS], q[1], q[2], 1, q[3]) ||
        !has_extents(&s[MASK], keys, q[2], 1, masks) || !masks || !has_extents(&node->result, keys, q[2], 1, q[3]))
        return "it has unexpected shapes";
    return work_groups(&node->result, MOST_LANE_KEYS) > INT32_MAX ? "it needs 2^31 work-groups or more" : nullptr;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const View *s = node->sources;
    start_launch(b, "indexer");
    const IndexerArgs args = {.queries = operand_of(b, &s[QUERIES]),
                              .keys = operand_of(b, &s[KEYS]),
                              .weights = operand_of(b, &s[WEIGHTS]),
                              .mask = operand_of(b, &s[MASK]),
                              .result = operand_of(b, &node->result),
                              .size = (u32)s[QUERIES].extent[0],
                              .heads = (u32)s[QUERIES].extent[1],
                              .key_count = (u32)node->result.extent[0],
                              .tokens = (u32)node->result.extent[1],
                              .masks = (u32)s[MASK].extent[3]};
    constant(b, "KEY_FORMAT", s[KEYS].format);
    constant(b, "ALIGNED",
             args.size % 8 == 0 && rows_aligned(&s[QUERIES], 16) &&
                 (is_block_format(s[KEYS].format) || rows_aligned(&s[KEYS], 16)));

    // A few tokens are spread over more units.
    const u64 lane_keys = work_groups(&node->result, MOST_LANE_KEYS) < b->adapter->units ? 1 : MOST_LANE_KEYS;
    const u64 depth = lane_keys == 1 ? 64 : 32;
    constant(b, "LANE_KEYS", lane_keys);
    constant(b, "DEPTH", depth);
    const Grid grid = {.groups = work_groups(&node->result, lane_keys),
                       .threads = INDEXER_THREADS,
                       .shared_bytes = 4 * sizeof(float) * INDEXER_PITCH(depth) * (32 * lane_keys + INDEXER_HEADS),
                       .registers = 128};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family indexer_family = {refusal, emit};
