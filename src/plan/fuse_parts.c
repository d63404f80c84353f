// Latent attention joins each head from two parts, of which one may be rotated and the other normed. The parts are
// made in their places instead, even in the cache.
#include "ops/attention/heads.h"
#include "plan/grouping.h"

static void add_part(const Grouping *g, const View *part, bool may_rotate, Chain *chain) {
    const i32 rope = may_rotate ? absorbable(g, part, OP_ROPE) : NO_NODE, gain = absorbable(g, part, OP_MUL);
    if (rope != NO_NODE && same_view(part, &g->nodes[rope].result)) chain_add(chain, rope);
    const i32 norm = absorbable(g, gain == NO_NODE ? part : &g->nodes[gain].sources[0], OP_RMS_NORM);
    if (norm == NO_NODE || !is_contiguous(part) ||
        (gain != NO_NODE && !is_row_vector(&g->nodes[gain].sources[1], part)))
        return;
    const View source = part_as_heads(&g->nodes[norm].sources[0], part);
    if (!same_extents(&source, part) || !has_dense_rows(&source) ||
        (gain != NO_NODE && g->nodes[gain].result.extent[0] != part->extent[0]))
        return;
    chain_add(chain, norm);
    if (gain != NO_NODE) chain_add(chain, gain);
}

static void add_cache_write(const Grouping *g, Chain *chain) {
    const Node *join = &g->nodes[chain->nodes[0]];
    const i32 n = join->first_reader;
    if (!is_free(g, n) || g->nodes[n].op != OP_SET_ROWS || n - chain->nodes[0] > REACH) return;
    const View *rows = &g->nodes[n].sources[0], *indices = &g->nodes[n].sources[1], *cache = &g->nodes[n].result;
    const u64 *extent = join->result.extent;
    if (absorbable_producer(g, rows, 1) == chain->nodes[0] && is_contiguous(rows) && extent[3] == 1 &&
        has_extents(rows, extent[0] * extent[1], extent[2], 1, 1) && is_float_format(cache->format) &&
        has_dense_rows(cache) && indices->format == FORMAT_I64 && has_dense_rows(indices))
        chain_add(chain, n);
}

bool fuse_parts(Grouping *g, i32 n) {
    const Node *join = &g->nodes[n];
    if (join->parameters[0] != 0 || join->result.format != FORMAT_F32 || join->result.extent[0] > LARGEST_HEAD ||
        !is_contiguous(&join->result))
        return true;
    Fusion fusion = {.after = {{1, {n}}}, .count = 1, .form = FORM_PARTS};
    bool rotates = false;
    for (int i = 0; i < 2; i++) {
        Chain *chain = &fusion.before[i];
        if (!has_dense_rows(&join->sources[i])) return true;
        add_part(g, &join->sources[i], !rotates, chain);
        if (chain->count && n - chain->nodes[0] > REACH) chain->count = 0;
        rotates |= chain->count && g->nodes[chain->nodes[0]].op == OP_ROPE;
    }
    add_cache_write(g, &fusion.after[0]);
    return (!rotates && fusion.after[0].count == 1) || add_fusion(g, &fusion, chain_end(&fusion.after[0]));
}
