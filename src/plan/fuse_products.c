// Products that share an input run together. They absorb the steps after each; fuse_input.c has what precedes them.
#include "ops/product/product.h"
#include "ops/steps.h"
#include "plan/grouping.h"

// A later node may belong to a fusion that runs sooner.
static bool is_made_before(const Grouping *g, i32 producer, i32 n) {
    return producer < n || g->members[producer].position < n;
}

// The operand must exist before the product starts, and be addressable by strides or by the product's own ids.
static bool suits_epilogue(const Grouping *g, const Chain *chain, const Node *step, const View *operand) {
    const Node *product = &g->nodes[chain->nodes[0]];
    if (picks_operand(step->op) &&
        (operand != &step->sources[1] || !same_value(&step->sources[2], &product->sources[2])))
        return false;
    if (!picks_operand(step->op) && operand_repeats(operand, &step->result)) return false;
    return is_made_before(g, operand->producer, chain->nodes[0]);
}

static void find_siblings(const Grouping *g, i32 first, Fusion *fusion) {
    const View *input = &g->nodes[first].sources[1];
    for (i32 n = first; n < g->count && n - first <= REACH && fusion->count < MAX_CHAINS; n++) {
        const Node *node = &g->nodes[n];
        if (!is_product(node->op) || !is_free(g, n) || !same_value(&node->sources[1], input)) continue;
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
            if (is_made_before(g, other, fusion->after[0].nodes[0])) continue;
            for (; chain->count > i; chain->count--) *steps_left += is_step(g->nodes[chain_end(chain)].op);
        }
    }
}

// Two chains that meet in one step, as a gate and what it gates do, become one result.
static void join_pair(const Grouping *g, Fusion *fusion, u32 *steps_left) {
    const Node *a = &g->nodes[fusion->after[0].nodes[0]], *b = &g->nodes[fusion->after[1].nodes[0]];
    const i32 join = sole_reader(g, chain_end(&fusion->after[0]));
    if (join == NO_NODE || join != sole_reader(g, chain_end(&fusion->after[1])) || !is_step(g->nodes[join].op) ||
        picks_operand(g->nodes[join].op) || !*steps_left || a->sources[0].format != b->sources[0].format ||
        !same_extents(&a->result, &b->result) || !same_extents(&a->result, &g->nodes[join].result) ||
        !has_dense_rows(&g->nodes[join].result) || is_copy(g->nodes[chain_end(&fusion->after[0])].op) ||
        is_copy(g->nodes[chain_end(&fusion->after[1])].op))
        return;
    fusion->form = FORM_GATED;
    chain_add(&fusion->after[0], join);
    --*steps_left;
    extend_chain(g, &fusion->after[0], steps_left, suits_epilogue);
}

// Gate and up may be the two halves of one matrix.
static void join_halves(const Grouping *g, Fusion *fusion) {
    const i32 n = fusion->after[0].nodes[0];
    const Node *product = &g->nodes[n];
    if (product->kept || product->uses != 2 || !is_free(g, product->first_reader) ||
        product->result.extent[0] % (2 * (u64)BAND_ROWS))
        return;
    const Node *gate = &g->nodes[product->first_reader];
    View low = product->result, high;
    low.extent[0] /= 2, high = low, high.offset += low.extent[0] * sizeof(float);
    const View *x = &gate->sources[0], *y = &gate->sources[1];
    if (!is_step(gate->op) || picks_operand(gate->op) || x->producer != n || y->producer != n ||
        !has_dense_rows(&gate->result) ||
        !((same_view(x, &low) && same_view(y, &high)) || (same_view(x, &high) && same_view(y, &low))))
        return;
    fusion->form = FORM_HALVED;
    chain_add(&fusion->after[0], product->first_reader);
}

static bool is_slot(const View *view, const Node *slots, i32 producer, u64 slot) {
    const View expected = {slots->result.buffer,
                           slots->result.offset + slot * slots->result.stride[1],
                           {slots->result.extent[0], 1, 1, 1},
                           {sizeof(float)},
                           FORMAT_F32,
                           false,
                           producer};
    return view->producer == producer && same_view(view, &expected);
}

static bool follows_sum(const Grouping *, const Chain *, const Node *step, const View *operand) {
    return !picks_operand(step->op) && !operand_repeats(operand, &step->result);
}

// One token's weighted experts are added up, slot by slot, in a chain of ADDs.
static void join_slots(const Grouping *g, Fusion *fusion, u32 *steps_left) {
    const i32 end = chain_end(&fusion->after[0]);
    const Node *slots = &g->nodes[end];
    const u64 count = slots->result.extent[1];
    if (slots->kept || slots->uses != count || count < 2 || count > MAX_SLOTS || view_rows(&slots->result) != count ||
        is_copy(slots->op))
        return;
    Chain adds = {};
    for (i32 n = slots->first_reader; adds.count + 1 < count; n = sole_reader(g, n)) {
        if (!is_free(g, n) || g->nodes[n].op != OP_ADD ||
            !is_slot(&g->nodes[n].sources[1], slots, end, adds.count + 1) ||
            !(adds.count || is_slot(&g->nodes[n].sources[0], slots, end, 0)) || !has_dense_rows(&g->nodes[n].result))
            return;
        chain_add(&adds, n);
    }
    fusion->form = FORM_SUMMED;
    chain_add(&fusion->after[1], adds.nodes[--adds.count]);
    fusion->before[1] = adds;
    extend_chain(g, &fusion->after[1], steps_left, follows_sum);
}

// In the place of its last member, unless one of its results is needed sooner.
static i32 choose_position(const Grouping *g, const Fusion *fusion) {
    const i32 last = last_member(fusion);
    for (u32 c = 0; c < fusion->count && fusion->form == FORM_PLAIN; c++) {
        const i32 reader = g->nodes[chain_end(&fusion->after[c])].first_reader;
        if (reader != NO_NODE && g->members[reader].position < last) return fusion->after[0].nodes[0];
    }
    return last;
}

bool fuse_products(Grouping *g, i32 n) {
    Fusion fusion = {};
    u32 steps_left = MAX_STEPS;
    find_siblings(g, n, &fusion);
    for (u32 c = 0; c < fusion.count; c++) extend_chain(g, &fusion.after[c], &steps_left, suits_epilogue);
    separate_chains(g, &fusion, &steps_left);
    if (fusion.count == 2) join_pair(g, &fusion, &steps_left);
    if (fusion.count == 1 && fusion.after[0].count == 1) join_halves(g, &fusion);
    if (fusion.count == 1 && fusion.form == FORM_PLAIN && g->nodes[n].op == OP_MUL_MAT_ID)
        join_slots(g, &fusion, &steps_left);
    const i32 position = choose_position(g, &fusion);
    if (fusion.form != FORM_SUMMED) absorb_input(g, &fusion, position);
    if (fusion.form != FORM_SUMMED && g->nodes[n].op == OP_MUL_MAT_ID) absorb_choice(g, &fusion, position);
    return add_fusion(g, &fusion, position);
}
