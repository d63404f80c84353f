#include "ops/choice.h"

#include <math.h>

#define MOST_WITHOUT_HEATS 128

// Then the rest of the order need not be found.
static bool only_best_are_read(const Builder *b, i32 sort, u64 chosen) {
    const Node *node = &b->nodes[sort];
    View best = node->result;
    best.extent[0] = chosen;
    u32 found = 0;
    for (const Node *reader = node + 1; found < node->uses; reader++)
        for (const View *view = reader->sources; view < reader->sources + reader->source_count; view++) {
            if (view->producer == sort && !same_view(view, &best)) return false;
            found += view->producer == sort;
        }
    return !node->kept;
}

ChoiceArgs describe_choice(Builder *b, const Chain chains[2]) {
    const Chain *ranking = &chains[0], *weighing = &chains[1];
    const Node *first = &b->nodes[ranking->nodes[0]], *sort = &b->nodes[chain_end(ranking)];
    const Node *bias = ranking->count > 1 ? &b->nodes[ranking->nodes[ranking->count - 2]] : sort;
    ChoiceArgs args = {.logits = address_of(b, &first->sources[0]),
                       .bias = bias->op == OP_ADD ? address_of(b, &bias->sources[1]) : 0,
                       .order = address_of(b, &sort->result),
                       .weights = address_of(b, &b->nodes[chain_end(weighing)].result),
                       .chosen = (u32)b->nodes[weighing->nodes[0]].result.extent[1],
                       .least_sum = -INFINITY,
                       .most_sum = INFINITY,
                       .scale = 1};
    u32 weights = WEIGHTS_AS_GIVEN;
    for (u32 i = 1; i < weighing->count; i++) {
        const Node *node = &b->nodes[weighing->nodes[i]];
        if (node->op == OP_SOFT_MAX) weights = WEIGHTS_BY_SOFTMAX;
        if (node->op == OP_DIV) weights = WEIGHTS_BY_SUM;
        if (node->op == OP_CLAMP) args.least_sum = float_parameter(node, 0), args.most_sum = float_parameter(node, 1);
        if (node->op == OP_SCALE) args.scale = float_parameter(node, 0), args.addend = float_parameter(node, 1);
    }
    u32 scores = first->op == OP_SOFT_MAX  ? SCORES_BY_SOFTMAX
                 : first->op == OP_SIGMOID ? SCORES_BY_SIGMOID
                                           : SCORES_AS_GIVEN;

    // The best scores of a softmax, over their sum, are the softmax of their logits. That sum is at least an even
    // share.
    const u64 experts = sort->result.extent[0];
    if (scores == SCORES_BY_SOFTMAX && weights == WEIGHTS_BY_SUM && 2 * args.least_sum * (float)experts < 1 &&
        args.most_sum > 2)
        scores = SCORES_AS_GIVEN, weights = WEIGHTS_BY_SOFTMAX;
    const bool heats = experts > MOST_WITHOUT_HEATS && experts % HEAT == 0 && args.chosen <= HEAT / 2 &&
                       scores != SCORES_BY_SOFTMAX && only_best_are_read(b, chain_end(ranking), args.chosen);
    constant(b, "EXPERTS", experts);
    constant(b, "FINALISTS", heats ? args.chosen : 0);
    constant(b, "SCORES", scores);
    constant(b, "BIASED", bias->op == OP_ADD);
    constant(b, "WEIGHTS", weights);
    return args;
}

bool emit_choice(Builder *b, const Chain chains[2]) {
    const View *order = &b->nodes[chain_end(&chains[0])].result;
    const u64 experts = order->extent[0];
    start_launch(b, "choice");
    const ChoiceArgs args = describe_choice(b, chains);
    const Grid grid = {
        .groups = view_rows(order),
        .threads =
            round_up(!b->adapter->ptx ? smaller(experts, 256) : experts * (experts <= MOST_WITHOUT_HEATS ? 4 : 1), 32),
        .shared_bytes = experts * RANKING_BYTES};
    return submit_launch(b, grid, &args, sizeof args) && note_write(b, order) &&
           note_write(b, &b->nodes[chain_end(&chains[1])].result);
}
