// Attention absorbs the norm and rope of its queries and keys, and the writes into both caches.
#include "ops/heads.h"
#include "plan/grouping.h"

// Adds the rope that is node n, after the norm and gain before it, if it has those.
static void add_rope(const Grouping *g, i32 rope, Chain *chain) {
    const View *source = &g->nodes[rope].sources[0];
    i32 norm = absorbable_producer(g, source, 1), gain = NO_NODE;
    if (norm != NO_NODE && g->nodes[norm].op == OP_MUL && is_row_vector(&g->nodes[norm].sources[1], source) &&
        same_extents(source, &g->nodes[norm].result)) {
        gain = norm;
        norm = absorbable_producer(g, &g->nodes[gain].sources[0], 1);
    }
    if (norm != NO_NODE && g->nodes[norm].op == OP_RMS_NORM && same_extents(source, &g->nodes[norm].result) &&
        has_dense_rows(&g->nodes[norm].sources[0])) {
        chain_add(chain, norm);
        if (gain != NO_NODE) chain_add(chain, gain);
    }
    chain_add(chain, rope);
}

static bool has_heads(const Node *rope, u64 size, u64 heads, u64 tokens) {
    const View expected = {.extent = {size, heads, tokens, 1}};
    return rope->op == OP_ROPE && same_extents(&rope->result, &expected);
}

// The queries are the rope's result with heads and tokens exchanged, and its tokens dealt to the sequences.
// They may have been scaled. Returns the rope.
static i32 add_queries(const Grouping *g, const View *queries, Chain *chain) {
    View by_head = *queries;
    by_head.extent[1] = queries->extent[2], by_head.extent[2] = queries->extent[1];
    by_head.stride[1] = queries->stride[2], by_head.stride[2] = queries->stride[1];
    i32 rope = absorbable_producer(g, &by_head, 1), scale = NO_NODE;
    if (rope != NO_NODE && g->nodes[rope].op == OP_SCALE && float_parameter(&g->nodes[rope], 1) == 0) {
        scale = rope;
        rope = is_contiguous(&g->nodes[scale].sources[0]) ? absorbable_producer(g, &g->nodes[scale].sources[0], 1)
                                                          : NO_NODE;
    }
    if (rope == NO_NODE || !is_contiguous(&by_head) ||
        !has_heads(&g->nodes[rope], by_head.extent[0], by_head.extent[1], by_head.extent[2] * by_head.extent[3]))
        return NO_NODE;
    add_rope(g, rope, chain);
    if (scale != NO_NODE) chain_add(chain, scale);
    return rope;
}

// A cache write has no edge to its reader, so it is found by its bytes.
static bool add_cache_write(const Grouping *g, i32 attention, const View *cached, const Node *query_rope,
                            Chain *chain) {
    i32 n = attention - 1;
    while (n >= 0 && attention - n <= REACH && !ranges_overlap(view_range(&g->nodes[n].result), view_range(cached)))
        n--;
    if (n < 0 || attention - n > REACH || !is_free(g, n) || g->nodes[n].op != OP_SET_ROWS) return false;

    const View *rows = &g->nodes[n].sources[0], *indices = &g->nodes[n].sources[1], *cache = &g->nodes[n].result;
    const u64 tokens = query_rope->result.extent[2];
    const View expected = {.extent = {cached->extent[0] * cached->extent[2], tokens, 1, 1}};
    if (!same_extents(rows, &expected) || !is_float_format(rows->format) || !has_dense_rows(rows) ||
        !is_float_format(cache->format) || !has_dense_rows(cache) || indices->format != FORMAT_I64 ||
        !has_dense_rows(indices))
        return false;
    const i32 rope = absorbable_producer(g, rows, 1);
    if (rope != NO_NODE && has_heads(&g->nodes[rope], cached->extent[0], cached->extent[2], tokens) &&
        same_rotation(&g->nodes[rope], query_rope))
        add_rope(g, rope, chain);
    chain_add(chain, n);
    return true;
}

bool fuse_attention(Grouping *g, i32 n) {
    const View *sources = g->nodes[n].sources;
    Fusion fusion = {.after = {{1, {n}}}, .count = 1};
    const i32 query_rope = add_queries(g, &sources[0], &fusion.before[0]);
    if (query_rope == NO_NODE) return true;
    const Node *rope = &g->nodes[query_rope];
    const bool complete = add_cache_write(g, n, &sources[1], rope, &fusion.before[1]) &&
                          add_cache_write(g, n, &sources[2], rope, &fusion.before[2]) &&
                          chain_end(&fusion.before[1]) != chain_end(&fusion.before[2]);
    return !complete || add_fusion(g, &fusion, n);
}
