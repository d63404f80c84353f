// Attention absorbs the norm, rope and Hadamard transform of its queries, keys and values, and the writes into both
// caches.
#include "ops/attention/heads.h"
#include "plan/grouping.h"

#define LONGEST_RESULT_HADAMARD 128 // what a warp holds of a result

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

// If node n is that op, takes it as `found` and moves on to the node that made its source.
static i32 step_back(const Grouping *g, i32 n, Op op, i32 *found) {
    *found = n != NO_NODE && g->nodes[n].op == op && is_contiguous(&g->nodes[n].sources[0]) ? n : NO_NODE;
    return *found == NO_NODE ? n : absorbable_producer(g, &g->nodes[n].sources[0], 1);
}

static bool absorbs_hadamard(const Grouping *g, i32 hadamard, u64 size, i32 rope) {
    return hadamard == NO_NODE ||
           mixes_in_registers(g->nodes[hadamard].result.extent[0], size, rope == NO_NODE ? nullptr : &g->nodes[rope]);
}

// The queries are the rope's result with heads and tokens exchanged, and its tokens dealt to the sequences.
// They may have been transformed and scaled. Returns the rope.
static i32 add_queries(const Grouping *g, const View *queries, Chain *chain) {
    View by_head = *queries;
    by_head.extent[1] = queries->extent[2], by_head.extent[2] = queries->extent[1];
    by_head.stride[1] = queries->stride[2], by_head.stride[2] = queries->stride[1];
    i32 scale, hadamard;
    const i32 unscaled = step_back(g, absorbable_producer(g, &by_head, 1), OP_SCALE, &scale),
              rope = step_back(g, unscaled, OP_HADAMARD, &hadamard);
    if (rope == NO_NODE || !is_contiguous(&by_head) ||
        (scale != NO_NODE && float_parameter(&g->nodes[scale], 1) != 0) ||
        !has_heads(&g->nodes[rope], by_head.extent[0], by_head.extent[1], by_head.extent[2] * by_head.extent[3]) ||
        !absorbs_hadamard(g, hadamard, by_head.extent[0], rope))
        return NO_NODE;
    add_rope(g, rope, chain);
    if (hadamard != NO_NODE) chain_add(chain, hadamard);
    if (scale != NO_NODE) chain_add(chain, scale);
    return rope;
}

// Values may be normed without being rotated.
static bool norms_heads(const Node *node, const View *cached, u64 tokens) {
    return node->op == OP_RMS_NORM && has_extents(&node->result, cached->extent[0], cached->extent[2], tokens, 1) &&
           has_dense_rows(&node->sources[0]);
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
        cache->format != cached->format || format_shape(cache->format)->weights > HEAD_BLOCK ||
        !has_dense_rows(cache) || indices->format != FORMAT_I64 || !has_dense_rows(indices))
        return false;
    i32 hadamard, rope = step_back(g, absorbable_producer(g, rows, 1), OP_HADAMARD, &hadamard);
    const i32 norm = rope != NO_NODE && norms_heads(&g->nodes[rope], cached, tokens) ? rope : NO_NODE;
    if (rope != NO_NODE && !(has_heads(&g->nodes[rope], cached->extent[0], cached->extent[2], tokens) &&
                             same_rotation(&g->nodes[rope], query_rope)))
        rope = NO_NODE;
    if (absorbs_hadamard(g, hadamard, cached->extent[0], rope)) {
        if (rope != NO_NODE) add_rope(g, rope, chain);
        if (norm != NO_NODE) chain_add(chain, norm);
        if (hadamard != NO_NODE) chain_add(chain, hadamard);
    }
    chain_add(chain, n);
    return true;
}

// The transform that undoes that of the values.
static void add_result_hadamard(const Grouping *g, Chain *chain) {
    const i32 n = chain->nodes[0], reader = g->nodes[n].first_reader;
    if (!is_free(g, reader) || reader - n > REACH || g->nodes[reader].op != OP_HADAMARD) return;
    const Node *hadamard = &g->nodes[reader];
    if (absorbable_producer(g, &hadamard->sources[0], 1) == n && is_contiguous(&hadamard->sources[0]) &&
        is_contiguous(&hadamard->result) && hadamard->result.extent[0] <= LONGEST_RESULT_HADAMARD &&
        g->nodes[n].result.extent[0] % hadamard->result.extent[0] == 0)
        chain_add(chain, reader);
}

// A rope that no attention has absorbed still takes its norm.
bool fuse_rope(Grouping *g, i32 n) {
    Fusion fusion = {.after = {{1, {n}}}, .count = 1};
    Chain *chain = &fusion.before[0];
    add_rope(g, n, chain);
    chain->count--;
    return !chain->count || g->nodes[n].result.extent[0] > LARGEST_HEAD || n - chain->nodes[0] > REACH ||
           add_fusion(g, &fusion, n);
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
    add_result_hadamard(g, &fusion.after[0]);
    return !complete || add_fusion(g, &fusion, n);
}
