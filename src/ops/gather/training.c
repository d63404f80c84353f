// The gather family's gradients and optimizer steps.
#include "ops/gather/gather.h"

bool read_repeat_sum(const Node *node, Gather *g) {
    g->kind = GATHER_FOLDED;
    for (int d = 0; d < 4; d++)
        if (g->x.extent[d] % node->result.extent[d]) return false;
    return true;
}

bool read_row_sums(const Node *node, Gather *g) {
    const u64 *extent = node->result.extent;
    g->kind = GATHER_CLAIMED;
    g->x.extent[1] = smaller(g->x.extent[1], g->y.extent[0]); // rows without an index go nowhere
    return view_rows(&g->y) == 1 && has_extents(&g->x, extent[0], g->y.extent[0], 1, 1) && extent[2] * extent[3] == 1;
}

// The last source holds the settings, and all others are like the weights.
static bool read_optimizer(const Node *node, Gather *g, u32 last, u64 settings) {
    for (u32 i = 0; i < last; i++)
        if (!same_extents(&node->sources[i], &node->result)) return false;
    g->w = node->sources[last];
    return has_extents(&g->w, settings, 1, 1, 1);
}

bool read_descent(const Node *node, Gather *g) {
    g->kind = GATHER_DESCENT;
    g->args.words[0] = DESCENT_DECAY;
    return read_optimizer(node, g, 2, DESCENT_SETTINGS);
}

// graph.h says how one step becomes three nodes.
bool read_adam(const Node *node, Gather *g) {
    const i32 order = node->parameters[0];
    g->kind = order ? GATHER_MOMENT : GATHER_ADAM;
    g->args.words[0] = order ? order : ADAM_DECAY;
    if (order) g->x = node->sources[moment_source((u32)order)];
    else g->y = node->sources[moment_source(1)], g->z = node->sources[moment_source(2)];
    return read_optimizer(node, g, 4, ADAM_SETTINGS);
}
