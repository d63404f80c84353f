// Products that share an input run together. They absorb the norm before them and the steps after each.
#include "ops/product.h"
#include "ops/steps.h"
#include "plan/grouping.h"

// The operand must exist before the product starts, and be addressable by strides or by the product's own ids.
static bool suits_epilogue(const Grouping *g, const Chain *chain, const Node *step, const View *operand) {
    const Node *product = &g->nodes[chain->nodes[0]];
    if (step->op == OP_ADD_ID && (operand != &step->sources[1] || !same_view(&step->sources[2], &product->sources[2])))
        return false;
    if (step->op != OP_ADD_ID && operand_repeats(operand, &step->result)) return false;
    return operand->producer < chain->nodes[0];
}

static void find_siblings(const Grouping *g, i32 first, Fusion *fusion) {
    const View *input = &g->nodes[first].sources[1];
    for (i32 n = first; n < g->count && n - first <= REACH && fusion->count < MAX_CHAINS; n++) {
        const Node *node = &g->nodes[n];
        if (!is_product(node->op) || !is_free(g, n) || node->sources[1].producer != input->producer ||
            !same_view(&node->sources[1], input))
            continue;
        if (n == first || (node->sources[0].producer == NO_NODE && products_combine(&g->nodes[first], node)))
            chain_add(&fusion->after[fusion->count++], n);
    }
}

// Ends a chain before its first step that needs another chain's result.
static void separate_chains(const Grouping *g, Fusion *fusion, u32 *steps_left) {
    for (u32 c = 1; c < fusion->count; c++) {
        Chain *chain = &fusion->after[c];
        for (u32 i = 1; i < chain->count; i++) {
            const View *sources = g->nodes[chain->nodes[i]].sources;
            const i32 other = sources[sources[0].producer == chain->nodes[i - 1]].producer;
            if (other < fusion->after[0].nodes[0]) continue;
            for (; chain->count > i; chain->count--) *steps_left += is_step(g->nodes[chain_end(chain)].op);
        }
    }
}

// Two chains that meet in one step, as a gate and what it gates do, become one result.
static void join_pair(const Grouping *g, Fusion *fusion, u32 *steps_left) {
    const Node *a = &g->nodes[fusion->after[0].nodes[0]], *b = &g->nodes[fusion->after[1].nodes[0]];
    const i32 join = sole_reader(g, chain_end(&fusion->after[0]));
    if (join == NO_NODE || join != sole_reader(g, chain_end(&fusion->after[1])) || !is_step(g->nodes[join].op) ||
        g->nodes[join].op == OP_ADD_ID || !*steps_left || a->sources[0].format != b->sources[0].format ||
        !same_extents(&a->result, &b->result) || !same_extents(&a->result, &g->nodes[join].result) ||
        !has_dense_rows(&g->nodes[join].result) || is_copy(g->nodes[chain_end(&fusion->after[0])].op) ||
        is_copy(g->nodes[chain_end(&fusion->after[1])].op))
        return;
    fusion->gated = true;
    chain_add(&fusion->after[0], join);
    --*steps_left;
    extend_chain(g, &fusion->after[0], steps_left, suits_epilogue);
}

// A layer norm may have a gain and a bias, and an RMS norm a gain.
static void add_prologue(const Grouping *g, const View *input, Fusion *fusion) {
    static const Op ENDINGS[] = {OP_ADD, OP_MUL};
    i32 found[3], count = 0, n = absorbable_producer(g, input, fusion->count);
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
    chain_add(&fusion->before[0], n);
    while (count) chain_add(&fusion->before[0], found[--count]);
}

// In the place of its last member, unless one of its results is needed sooner.
static i32 choose_position(const Grouping *g, const Fusion *fusion) {
    i32 last = 0;
    for (u32 c = 0; c < fusion->count; c++) last = (i32)larger(last, chain_end(&fusion->after[c]));
    for (u32 c = 0; c < fusion->count && !fusion->gated; c++) {
        const i32 reader = g->nodes[chain_end(&fusion->after[c])].first_reader;
        if (reader != NO_NODE && g->members[reader].position < last) return fusion->after[0].nodes[0];
    }
    return last;
}

bool fuse_products(Grouping *g, i32 n) {
    Fusion fusion = {0};
    u32 steps_left = MAX_STEPS;
    find_siblings(g, n, &fusion);
    for (u32 c = 0; c < fusion.count; c++) extend_chain(g, &fusion.after[c], &steps_left, suits_epilogue);
    separate_chains(g, &fusion, &steps_left);
    if (fusion.count == 2) join_pair(g, &fusion, &steps_left);
    add_prologue(g, &g->nodes[n].sources[1], &fusion);
    return add_fusion(g, &fusion, choose_position(g, &fusion));
}
