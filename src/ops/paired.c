// Gradients of row ops, the cross-entropy loss and COUNT_EQUAL: kernels/paired.cl.
#include "args/paired.h"
#include "ops/ops.h"
#include "ops/rows.h"

#define LARGEST_COUNT (1 << 24) // counts are reduced as floats

static const u8 KINDS[OP_COUNT] = {[OP_COUNT_EQUAL] = PAIRED_MATCHES,
                                   [OP_CROSS_ENTROPY_LOSS] = PAIRED_LOSS,
                                   [OP_CROSS_ENTROPY_LOSS_BACK] = PAIRED_LOSS_BACK,
                                   [OP_RMS_NORM_BACK] = PAIRED_RMS_NORM_BACK,
                                   [OP_SOFT_MAX_BACK] = PAIRED_SOFT_MAX_BACK};

static bool gives_total(const Node *node) { return KINDS[node->op] <= PAIRED_LOSS; }

// The gradient of the loss, a scalar, comes before the pair.
static const View *pair_of(const Node *node) { return &node->sources[node->op == OP_CROSS_ENTROPY_LOSS_BACK]; }

static const char *refusal(const Node *node) {
    const View *x = pair_of(node), *result = &node->result;
    const bool counts = node->op == OP_COUNT_EQUAL;
    bool known = result->format == (counts ? FORMAT_I64 : FORMAT_F32);
    for (const View *source = node->sources; source <= x + 1; source++)
        known &= source->format == (counts ? FORMAT_I32 : FORMAT_F32);
    if (!known) return "it takes F32, or I32 for counting";
    if (!same_extents(x, x + 1) || (gives_total(node) ? view_elements(result) != 1 : !same_extents(x, result)) ||
        (x != node->sources && view_elements(node->sources) != 1))
        return "it has unexpected shapes";
    if (view_rows(x) > INT32_MAX) return "it has 2^31 rows or more";
    return counts && view_elements(x) > LARGEST_COUNT ? "it compares more than 2^24 values" : nullptr;
}

static bool launch(Builder *b, const Node *node, const View *result) {
    const View *x = pair_of(node);
    start_launch(b, "paired");
    PairedArgs args = {.x = operand_of(b, x),
                       .y = operand_of(b, x + 1),
                       .result = operand_of(b, result),
                       .gradient = address_of(b, node->sources),
                       .parameter = float_parameter(node, 0),
                       .share = 1 / (float)view_rows(x)};
    copy_extents(args.extent, x);
    constant(b, "DENSE", has_dense_rows(x) && has_dense_rows(x + 1) && has_dense_rows(result));
    constant(b, "KIND", KINDS[node->op]);
    return submit_launch(b, form_teams(b, view_rows(x), x->extent[0], 16), &args, sizeof args);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    if (!gives_total(node)) return launch(b, node, &node->result);
    const RowWork sum = {
        .kind = ROWS_SUM, .source = temporary(b, view_rows(node->sources) * sizeof(float)), .result = node->result};
    const View totals = one_for_each_row(&sum.source, node->sources);
    return launch(b, node, &totals) && emit_rows(b, &sum);
}

const Family paired_family = {refusal, emit};
