// The small ops between a router's logits and its experts' ids and weights run as one. ops/choice.h has the pattern.
#include "ops/choice.h"
#include "plan/grouping.h"

static bool is_contiguous_f32(const View *view) { return view->format == FORMAT_F32 && is_contiguous(view); }

static bool is_plain_softmax(const Node *node) {
    return node->op == OP_SOFT_MAX && node->source_count == 1 && float_parameter(node, 0) == 1 &&
           float_parameter(node, 1) == 0;
}

// The free node that first reads node n, if that is its first source, whole, in rows of that length.
static i32 next_over_rows(const Grouping *g, i32 n, u32 uses, u64 length) {
    const i32 reader = g->nodes[n].first_reader;
    if (!is_free(g, reader)) return NO_NODE;
    const View *source = &g->nodes[reader].sources[0];
    return absorbable_producer(g, source, uses) == n && is_contiguous(source) &&
                   is_contiguous_f32(&g->nodes[reader].result) && (!length || source->extent[0] == length)
               ? reader
               : NO_NODE;
}

static bool has_op(const Grouping *g, i32 n, Op op) { return n != NO_NODE && g->nodes[n].op == op; }

static void add_division(const Grouping *g, u64 chosen, Chain *chain) {
    const i32 weights = chain_end(chain), sum = next_over_rows(g, weights, 2, chosen);
    if (!has_op(g, sum, OP_SUM_ROWS)) return;
    const i32 clamp = has_op(g, sole_reader(g, sum), OP_CLAMP) ? sole_reader(g, sum) : NO_NODE,
              divisor = clamp == NO_NODE ? sum : clamp;
    const i32 division = sole_reader(g, divisor);
    if (!has_op(g, division, OP_DIV) || g->nodes[division].sources[1].producer != divisor ||
        g->nodes[division].sources[0].producer != weights ||
        !same_view(&g->nodes[division].sources[0], &g->nodes[sum].sources[0]) ||
        !is_contiguous_f32(&g->nodes[division].result))
        return;
    chain_add(chain, sum);
    if (clamp != NO_NODE) chain_add(chain, clamp);
    chain_add(chain, division);
}

static void add_weights(const Grouping *g, i32 lookup, Chain *chain) {
    const u64 chosen = g->nodes[lookup].result.extent[1];
    chain_add(chain, lookup);
    const i32 softmax = next_over_rows(g, lookup, 1, chosen);
    if (softmax != NO_NODE && is_plain_softmax(&g->nodes[softmax])) chain_add(chain, softmax);
    else add_division(g, chosen, chain);
    const i32 scale = next_over_rows(g, chain_end(chain), 1, 0);
    if (has_op(g, scale, OP_SCALE)) chain_add(chain, scale);
}

// The lookup takes, for each token, the scores at the first ranks of the order.
static bool looks_up_best(const Node *lookup, const Node *sort, const View *scores) {
    const u64 experts = scores->extent[0], tokens = scores->extent[1];
    const View by_expert = reshaped(scores, (u64[]){1, experts, tokens, 1});
    View best = sort->result;
    best.extent[0] = lookup->sources[1].extent[0];
    return lookup->op == OP_GET_ROWS && lookup->sources[0].producer == scores->producer &&
           same_view(&lookup->sources[0], &by_expert) && same_view(&lookup->sources[1], &best) &&
           is_contiguous_f32(&lookup->result);
}

bool fuse_choice(Grouping *g, i32 n) {
    const Node *sort = &g->nodes[n];
    const View *scores = &sort->sources[0];
    const i32 lookup = sort->first_reader;
    if (sort->parameters[0] != 1 || !is_contiguous_f32(scores) || !is_contiguous(&sort->result) ||
        scores->extent[0] > MOST_CHOICES || !is_free(g, lookup) || lookup - n > REACH)
        return true;

    const i32 bias = absorbable_producer(g, scores, 1);
    const bool biased = has_op(g, bias, OP_ADD) && is_row_vector(&g->nodes[bias].sources[1], scores) &&
                        same_extents(&g->nodes[bias].sources[0], scores);
    if (biased) scores = &g->nodes[bias].sources[0];
    if (!is_contiguous_f32(scores) || view_rows(scores) != scores->extent[1] ||
        !looks_up_best(&g->nodes[lookup], sort, scores))
        return true;

    Fusion fusion = {.count = 1, .form = FORM_CHOICE};
    const i32 scoring = absorbable_producer(g, scores, 2);
    if (scoring != NO_NODE && is_contiguous_f32(&g->nodes[scoring].sources[0]) &&
        same_extents(&g->nodes[scoring].result, scores) &&
        (g->nodes[scoring].op == OP_SIGMOID || (is_plain_softmax(&g->nodes[scoring]) && !biased)))
        chain_add(&fusion.after[0], scoring);
    if (biased) chain_add(&fusion.after[0], bias);
    chain_add(&fusion.after[0], n);
    add_weights(g, lookup, &fusion.after[1]);
    return add_fusion(g, &fusion, n);
}

// The choice is not in memory before the product ends. Until then only the product may use it, and only as its ids.
static bool can_wait(const Grouping *g, const Fusion *product, i32 sort, i32 position) {
    const i32 choice = g->members[sort].fusion;
    for (i32 n = sort + 1; n <= position; n++)
        for (u32 i = 0; g->members[n].fusion != choice && i < g->nodes[n].source_count; i++) {
            const i32 producer = g->nodes[n].sources[i].producer;
            if (producer != NO_NODE && g->members[producer].fusion == choice && !(i == 2 && is_member(product, n)))
                return false;
        }
    return true;
}

void absorb_choice(const Grouping *g, Fusion *product, i32 position) {
    const View *ids = &g->nodes[product->after[0].nodes[0]].sources[2];
    const i32 sort = ids->producer;
    if (!has_op(g, sort, OP_ARGSORT) || g->members[sort].fusion == NO_FUSION || position - sort > REACH) return;
    const Fusion *choice = &g->fusions.items[g->members[sort].fusion];
    View best = g->nodes[sort].result;
    best.extent[0] = ids->extent[0];
    if (choice->form != FORM_CHOICE || view_rows(&best) != 1 || !same_view(ids, &best) ||
        !can_wait(g, product, sort, position))
        return;
    product->chooses = true;
    product->before[1] = choice->after[0], product->before[2] = choice->after[1];
}
