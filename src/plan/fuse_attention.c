// Attention absorbs the writes into both caches, and what is done to each head of its queries, keys and values.
#include "ops/attention/heads.h"
#include "plan/grouping.h"

#define LONGEST_RESULT_HADAMARD 128 // what a warp holds of a result

// Gathers a chain from its end.
typedef struct {
    const Grouping *g;
    Chain *chain;
    const View *source; // of the chain so far
    View heads;         // only its extents: by element, head and token
    const Node *hadamard;
} Walk;

static const Node *maker(const Walk *w, Op op) { return made_by(w->g, w->source, op, 1); }

static const Node *maker_of_heads(const Walk *w, Op op) {
    const Node *node = maker(w, op);
    return node && same_extents(&node->result, &w->heads) && has_dense_rows(&node->sources[0]) ? node : nullptr;
}

static bool take(Walk *w, const Node *node) {
    memmove(w->chain->nodes + 1, w->chain->nodes, w->chain->count++ * sizeof(i32));
    w->chain->nodes[0] = (i32)(node - w->g->nodes), w->source = &node->sources[0];
    return true;
}

static bool take_norm(Walk *w) {
    Walk before = *w;
    const Node *gain = maker_of_heads(w, OP_MUL);
    if (gain && is_row_vector(&gain->sources[1], &w->heads)) before.source = &gain->sources[0];
    const Node *norm = maker_of_heads(&before, OP_RMS_NORM);
    return norm && (!gain || take(w, gain)) && take(w, norm);
}

// In either order. All ropes of a launch turn by the same angles, which the first sets.
static void take_norm_and_rope(Walk *w, const Node **rotation) {
    const bool normed = take_norm(w);
    const Node *rope = maker_of_heads(w, OP_ROPE);
    if (!rope || (*rotation && !same_rotation(rope, *rotation)) ||
        (w->hadamard && !mixes_in_registers(w->hadamard->result.extent[0], w->heads.extent[0], rope)))
        return;
    take(w, *rotation = rope);
    if (!normed) take_norm(w);
}

static void take_hadamard(Walk *w) {
    const Node *node = maker(w, OP_HADAMARD);
    if (node && is_contiguous(node->sources) && mixes_in_registers(node->result.extent[0], w->heads.extent[0], nullptr))
        take(w, w->hadamard = node);
}

static bool take_scale(Walk *w) {
    const Node *node = maker(w, OP_SCALE);
    return node && is_contiguous(node->sources) && float_parameter(node, 1) == 0 && take(w, node);
}

// Some models sharpen attention at later positions.
static void take_token_factors(Walk *w) {
    const Node *node = maker_of_heads(w, OP_MUL);
    if (node && node->sources[1].format == FORMAT_F32 && is_contiguous(&node->sources[1]) &&
        has_extents(&node->sources[1], 1, 1, w->heads.extent[2], 1))
        take(w, node);
}

static void add_queries(const Grouping *g, const View *queries, const Node **rotation, Chain *chain) {
    const View by_head = queries_by_head(queries);
    if (!is_contiguous(&by_head)) return;
    Walk w = {g, chain, &by_head, merged_sequences(&by_head), nullptr};
    const bool scaled = take_scale(&w);
    take_hadamard(&w);
    if (!scaled) take_scale(&w);
    take_token_factors(&w);
    take_norm_and_rope(&w, rotation);
}

// A cache write has no edge to its reader, so it is found by its bytes.
static bool add_cache_write(const Grouping *g, i32 attention, const View *cached, const Node **rotation, Chain *chain) {
    i32 n = attention - 1;
    while (n >= 0 && attention - n <= REACH && !ranges_overlap(view_range(&g->nodes[n].result), view_range(cached)))
        n--;
    if (n < 0 || attention - n > REACH || !is_free(g, n) || g->nodes[n].op != OP_SET_ROWS) return false;

    const View *rows = &g->nodes[n].sources[0], *indices = &g->nodes[n].sources[1], *cache = &g->nodes[n].result;
    const View *queries = &g->nodes[attention].sources[0];
    const u64 tokens = queries->extent[1] * queries->extent[3];
    if (!has_extents(rows, cached->extent[0] * cached->extent[2], tokens, 1, 1) || !is_float_format(rows->format) ||
        !has_dense_rows(rows) || cache->format != cached->format || format_shape(cache->format)->weights > HEAD_BLOCK ||
        !has_dense_rows(cache) || indices->format != FORMAT_I64 || !has_dense_rows(indices))
        return false;
    chain_add(chain, n);
    Walk w = {g, chain, rows, {.extent = {cached->extent[0], cached->extent[2], tokens, 1}}, nullptr};
    take_hadamard(&w);
    take_norm_and_rope(&w, rotation);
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
    const Node *rope = &g->nodes[n];
    Fusion fusion = {.after = {{1, {n}}}, .count = 1};
    Walk w = {g, fusion.before, rope->sources, rope->result, nullptr};
    return !take_norm(&w) || rope->result.extent[0] > LARGEST_HEAD || n - w.chain->nodes[0] > REACH ||
           add_fusion(g, &fusion, n);
}

bool fuse_attention(Grouping *g, i32 n) {
    const View *sources = g->nodes[n].sources;
    Fusion fusion = {.after = {{1, {n}}}, .count = 1};
    const Node *rotation = nullptr;
    add_queries(g, &sources[0], &rotation, &fusion.before[0]);
    const bool complete = add_cache_write(g, n, &sources[1], &rotation, &fusion.before[1]) &&
                          add_cache_write(g, n, &sources[2], &rotation, &fusion.before[2]) &&
                          chain_end(&fusion.before[1]) != chain_end(&fusion.before[2]);
    add_result_hadamard(g, &fusion.after[0]);
    return !complete || add_fusion(g, &fusion, n);
}
