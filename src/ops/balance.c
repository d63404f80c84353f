// DSV4_HC_COMB: kernels/balance.cl.
#include "args/balance.h"
#include "ops/ops.h"

#define THREADS 32

enum { LOGITS, SCALES, BIASES };
enum { EPSILON, ROUNDS };

static const char *refusal(const Node *node) {
    const View *s = node->sources;
    const u64 tokens = node->result.extent[2], length = (u64)(MIXTURE_RUN + STREAMS) * STREAMS;
    if (s[LOGITS].format != FORMAT_F32 || s[SCALES].format != FORMAT_F32 || s[BIASES].format != FORMAT_F32 ||
        node->result.format != FORMAT_F32)
        return "it takes F32";
    if (!has_extents(&node->result, STREAMS, STREAMS, tokens, 1) || !has_extents(&s[LOGITS], length, tokens, 1, 1) ||
        !has_extents(&s[BIASES], length, 1, 1, 1) || s[SCALES].extent[0] <= MIXTURE_RUN || view_rows(&s[SCALES]) != 1)
        return "its shapes are not those of four streams";
    return node->parameters[ROUNDS] < 1 ? "it has no iterations" : nullptr;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    start_launch(b, "balance");
    const BalanceArgs args = {.logits = operand_of(b, &node->sources[LOGITS]),
                              .scales = operand_of(b, &node->sources[SCALES]),
                              .biases = operand_of(b, &node->sources[BIASES]),
                              .result = operand_of(b, &node->result),
                              .epsilon = float_parameter(node, EPSILON),
                              .rounds = (u32)node->parameters[ROUNDS],
                              .tokens = (u32)node->result.extent[2]};
    const Grid grid = {.groups = divide_up(args.tokens, THREADS), .threads = THREADS};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family balance_family = {refusal, emit};
