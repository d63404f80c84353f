#include "ops/steps.h"

bool operand_repeats(const View *operand, const View *result) {
    for (int d = 0; d < 4; d++)
        if (operand->extent[d] > 1 && operand->extent[d] != result->extent[d]) return true;
    return false;
}

void add_step(Builder *b, StepList *list, const Node *node, u32 running, u32 owner, i32 joined) {
    const View *operand = &node->sources[!running];
    Step *step = &list->steps[list->count];
    u32 code = node->op | owner << STEP_OWNER_SHIFT | (running ? STEP_SWAPPED : 0);
    if (operand->format && joined != NO_NODE && operand->producer == joined) {
        code |= STEP_JOINS;
    } else if (operand->format) {
        code |= operand->format << STEP_FORMAT_SHIFT;
        code |= picks_operand(node->op) ? STEP_PICKS : operand_repeats(operand, &node->result) ? STEP_REPEATS : 0;
        step->operand = operand_of(b, operand);
        copy_extents(step->extent, operand);
    }
    step->p = float_parameter(node, 0), step->q = float_parameter(node, 1);
    list->codes[list->count++] = code;
}

void add_chain_steps(Builder *b, StepList *list, const Chain *chain, u32 owner, i32 joined) {
    for (u32 i = 1; i < chain->count; i++) {
        const Node *node = &b->nodes[chain->nodes[i]];
        if (is_step(node->op)) add_step(b, list, node, node->sources[0].producer != chain->nodes[i - 1], owner, joined);
    }
}

void define_steps(Builder *b, const StepList *list) {
    static const char *const NAMES[MAX_STEPS] = {"STEP_0", "STEP_1", "STEP_2", "STEP_3", "STEP_4", "STEP_5"};
    for (int i = 0; i < MAX_STEPS; i++) constant(b, NAMES[i], list->codes[i]);
}

View chain_result(const Builder *b, const Chain *chain) {
    const View *anchor = &b->nodes[chain->nodes[0]].result, *result = &b->nodes[chain_end(chain)].result;
    return same_extents(anchor, result) ? *result : reshaped(result, anchor->extent);
}
