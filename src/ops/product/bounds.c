#include "ops/product/bounds.h"

#include "args/reach.h"
#include "ops/handover.h"

#define THREADS 512

// These make no value larger.
static bool is_activation(Op op) {
    return op == OP_RELU || op == OP_GELU || op == OP_GELU_ERF || op == OP_GELU_QUICK || op == OP_SILU;
}

static const View *bias_of(const Builder *b, const Product *p) {
    const Node *add = chain_node(b, p->fusion->after, 1);
    return add && add->op == OP_ADD ? &add->sources[1] : nullptr;
}

static bool is_weight(const View *view) { return view->producer == NO_NODE && view->buffer->use == USE_WEIGHTS; }

bool is_worth_bounding(const Builder *b, const Product *p) {
    const Chain *chain = p->fusion->after;
    const View *bias = bias_of(b, p);
    return p->count == 1 && p->batches == 1 && !p->routes && !p->unpacked && takes_halves(p->first) &&
           is_weight(p->weights) && 2 * p->columns >= p->length && chain->count == 2u + (bias != nullptr) &&
           is_activation(b->nodes[chain_end(chain)].op) &&
           same_extents(&find_receiver(b, chain)->sources[1], p->results) &&
           (!bias || (is_weight(bias) && is_row_vector(bias, p->results)));
}

bool emit_bounds(Builder *b, const Product *p, View *reaches) {
    const View *bias = bias_of(b, p);
    *reaches = temporary(b, REACH_GROUPS * sizeof(float[2]));
    start_launch(b, "reach");
    constant(b, "BIAS", bias != nullptr);
    reads_early(b, p->weights);
    if (bias) reads_early(b, bias);
    const ReachArgs args = {operand_of(b, p->weights), bias ? address_of(b, bias) : 0, address_of(b, reaches),
                            (u32)p->weights[0].extent[1], (u32)p->length};
    const Grid grid = {
        .groups = REACH_GROUPS, .threads = THREADS, .shared_bytes = THREADS / 32 * sizeof(float[2]), .registers = 40};
    return submit_launch(b, grid, &args, sizeof args);
}
