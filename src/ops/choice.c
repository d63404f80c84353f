// A router's choice of experts: kernels/choice.cl. The fusion's chains are
//   before[0]  SOFT_MAX or SIGMOID, if any     before[1]  ADD of a bias that only the order sees, if any
//   after[0]   ARGSORT                         after[1]   GET_ROWS; SOFT_MAX, or SUM_ROWS, CLAMP and DIV; SCALE
#include "ops/choice.h"

#include <math.h>

#include "args/choice.h"

bool emit_choice(Builder *b, const Fusion *fusion) {
    const Node *sort = &b->nodes[fusion->after[0].nodes[0]], *lookup = &b->nodes[fusion->after[1].nodes[0]];
    const Chain *scoring = &fusion->before[0], *biasing = &fusion->before[1];
    const Node *first = &b->nodes[(scoring->count ? scoring : biasing->count ? biasing : &fusion->after[0])->nodes[0]];
    start_launch(b, "choice");
    ChoiceArgs args = {.logits = address_of(b, &first->sources[0]),
                       .bias = biasing->count ? address_of(b, &b->nodes[biasing->nodes[0]].sources[1]) : 0,
                       .order = address_of(b, &sort->result),
                       .weights = address_of(b, &b->nodes[chain_end(&fusion->after[1])].result),
                       .chosen = (u32)lookup->result.extent[1],
                       .least_sum = -INFINITY,
                       .most_sum = INFINITY,
                       .scale = 1};
    u32 weights = WEIGHTS_AS_GIVEN;
    for (u32 i = 1; i < fusion->after[1].count; i++) {
        const Node *node = &b->nodes[fusion->after[1].nodes[i]];
        if (node->op == OP_SOFT_MAX) weights = WEIGHTS_BY_SOFTMAX;
        if (node->op == OP_DIV) weights = WEIGHTS_BY_SUM;
        if (node->op == OP_CLAMP) args.least_sum = float_parameter(node, 0), args.most_sum = float_parameter(node, 1);
        if (node->op == OP_SCALE) args.scale = float_parameter(node, 0), args.addend = float_parameter(node, 1);
    }
    const u64 experts = sort->result.extent[0], tokens = view_rows(&sort->result);
    const u64 team = b->adapter->ptx && experts <= 128 ? 4 : 1;
    constant(b, "EXPERTS", experts);
    constant(b, "TEAM", team);
    const u32 scores = first->op == OP_SOFT_MAX ? SCORES_BY_SOFTMAX : SCORES_BY_SIGMOID;
    constant(b, "SCORES", scoring->count ? scores : SCORES_AS_GIVEN);
    constant(b, "BIASED", biasing->count);
    constant(b, "WEIGHTS", weights);
    const Grid grid = {
        .groups = tokens, .threads = round_up(experts * team, 32), .shared_bytes = 3 * experts * sizeof(float)};
    return submit_launch(b, grid, &args, sizeof args);
}
