// Products absorb the making of their input: a norm and, for one column, the join of two vectors before that.
#include "ops/product/joined_input.h"
#include "ops/product/product.h"
#include "plan/grouping.h"

// A result that others read too is written as a by-product. They must come after the launch, and be no part of it.
static bool may_keep(const Grouping *g, const Fusion *fusion, i32 position, const View *view, u32 own_uses) {
    const i32 first = fusion->after[0].nodes[0], producer = view->producer;
    if (!is_free(g, producer) || first - producer > REACH || g->nodes[first].op != OP_MUL_MAT ||
        view->format != FORMAT_F32 || !same_view(view, &g->nodes[producer].result) || !is_contiguous(view) ||
        !has_aligned_runs(view))
        return false;
    u32 uses = 0;
    for (i32 n = producer + 1, last = last_member(fusion); n <= last; n++)
        for (u32 i = 0; (n <= position || is_member(fusion, n)) && i < g->nodes[n].source_count; i++)
            uses += g->nodes[n].sources[i].producer == producer;
    return uses == own_uses;
}

// One work-group writes a kept result while others still read what it is made from. hazards.c sees only two nodes.
static bool overwrites(const Node *node, const View *source) {
    return ranges_overlap(view_range(source), view_range(&node->result));
}

// A layer norm may have a gain and a bias, and an RMS norm a gain.
static void add_norm(const Grouping *g, const View *input, i32 position, Fusion *fusion) {
    static const Op ENDINGS[] = {OP_ADD, OP_MUL};
    i32 found[3], count = 0, n = absorbable_producer(g, input, fusion->count);
    const bool kept = n == NO_NODE;
    if (kept && may_keep(g, fusion, position, input, fusion->count)) n = input->producer;
    for (size_t i = 0; i < COUNT_OF(ENDINGS); i++) {
        if (n == NO_NODE || g->nodes[n].op != ENDINGS[i] || !is_row_vector(&g->nodes[n].sources[1], input) ||
            g->nodes[n].result.extent[0] != input->extent[0])
            continue;
        found[count++] = n;
        n = absorbable_producer(g, &g->nodes[n].sources[0], 1);
    }
    if (n == NO_NODE || fusion->after[0].nodes[0] - n > REACH) return;
    const Node *norm = &g->nodes[n];
    const View *source = &norm->sources[0];
    const bool biased = count && g->nodes[found[0]].op == OP_ADD;
    if ((norm->op != OP_NORM && (norm->op != OP_RMS_NORM || biased)) || source->extent[0] != input->extent[0] ||
        !(same_extents(source, input) ? has_dense_rows(source) : is_contiguous(source)))
        return;
    const Node *end = count ? &g->nodes[found[0]] : norm;
    if (kept && overwrites(end, &end->sources[count > 0])) return;
    fusion->keeps_input = kept;
    chain_add(&fusion->before[BEFORE_NORM], n);
    while (count) chain_add(&fusion->before[BEFORE_NORM], found[--count]);
}

static bool has_eights(const View *view) { return view->format == FORMAT_F32 && has_aligned_runs(view); }
static bool is_vector(const View *view) { return has_eights(view) && is_contiguous(view); }

// Over the whole column, or over runs that a few lanes hold.
static bool find_inner_norm(const Grouping *g, const View *view, Chain *chain) {
    const i32 gain = absorbable(g, view, OP_MUL),
              norm = absorbable(g, gain == NO_NODE ? view : &g->nodes[gain].sources[0], OP_RMS_NORM);
    if (norm == NO_NODE) return false;
    const View *x = &g->nodes[norm].sources[0];
    if (!is_vector(x) ||
        (view_rows(x) > 1 && (x->extent[0] > LONGEST_INNER_RUN || power_of_two_from(x->extent[0]) != x->extent[0])) ||
        (gain != NO_NODE && !(is_row_vector(&g->nodes[gain].sources[1], x) && is_vector(&g->nodes[gain].sources[1]))))
        return false;
    chain_add(chain, norm);
    if (gain != NO_NODE) chain_add(chain, gain);
    return true;
}

// The gates of attention's heads lie between their queries.
static bool find_gate(const Grouping *g, const View *view, Chain *chain) {
    const i32 sigmoid = absorbable(g, view, OP_SIGMOID);
    if (sigmoid == NO_NODE || !is_vector(&g->nodes[sigmoid].sources[0])) return false;
    const i32 copy = absorbable(g, &g->nodes[sigmoid].sources[0], OP_CONT);
    const View *runs = copy == NO_NODE ? nullptr : &g->nodes[copy].sources[0];
    if (runs && has_eights(runs) && view_rows(runs) == runs->extent[1] && runs->stride[1] <= UINT32_MAX)
        chain_add(chain, copy);
    chain_add(chain, sigmoid);
    return true;
}

// If node n multiplies a sum by one number, the sum; or else n.
static i32 before_scale(const Grouping *g, i32 n) {
    const Node *node = &g->nodes[n];
    const bool scales = node->op == OP_MUL && node->sources[1].format == FORMAT_F32 &&
                        view_elements(&node->sources[1]) == 1 && is_vector(&node->sources[0]) &&
                        is_vector(&node->result);
    const i32 sum = scales ? absorbable(g, &node->sources[0], OP_ADD) : NO_NODE;
    return sum == NO_NODE ? n : sum;
}

// A norm after a block with the residual that it is added to, a gated norm, or a gate alone.
static void add_join(const Grouping *g, const View *view, u32 uses, i32 position, Fusion *fusion) {
    const i32 end = view->producer;
    const bool kept = absorbable_producer(g, view, uses) == NO_NODE;
    if (!is_vector(view) || (kept && !may_keep(g, fusion, position, view, uses)) ||
        fusion->after[0].nodes[0] - end > REACH)
        return;
    const i32 n = before_scale(g, end);
    const Node *join = &g->nodes[n];
    const View *sources = join->sources;
    if ((join->op != OP_ADD && join->op != OP_MUL) || !same_extents(&sources[0], &sources[1]) ||
        !is_vector(&sources[0]) || !is_vector(&sources[1]) || !is_vector(&join->result))
        return;
    for (u32 side = 0; side < 2; side++) {
        Chain norm = {}, gate = {};
        const bool normed = find_inner_norm(g, &sources[side], &norm),
                   gated = join->op == OP_MUL && find_gate(g, &sources[!side], &gate);
        if ((!normed && !gated) || (normed && n - norm.nodes[0] > REACH) || (gated && n - gate.nodes[0] > REACH) ||
            (kept && end == n &&
             ((!normed && overwrites(join, &sources[side])) || (!gated && overwrites(join, &sources[!side])))))
            continue;
        chain_add(&norm, n);
        if (end != n) chain_add(&norm, end);
        fusion->before[BEFORE_JOIN] = norm, fusion->before[BEFORE_OTHER] = gate, fusion->keeps_join = kept;
        return;
    }
}

void absorb_input(const Grouping *g, Fusion *fusion, i32 position) {
    const Node *product = &g->nodes[fusion->after[0].nodes[0]];
    const Chain *chain = &fusion->before[BEFORE_NORM];
    add_norm(g, &product->sources[1], position, fusion);
    if (product->op != OP_MUL_MAT || view_rows(&product->result) != 1 || fusion->keeps_input) return;
    if (!chain->count) add_join(g, &product->sources[1], fusion->count, position, fusion);
    else if (g->nodes[chain->nodes[0]].op == OP_RMS_NORM &&
             (chain->count == 1 || is_vector(&g->nodes[chain_end(chain)].sources[1])))
        add_join(g, &g->nodes[chain->nodes[0]].sources[0], 1, position, fusion);
}
