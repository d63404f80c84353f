// SUM, ARGMAX and GROUP_NORM, which are row ops once their tensors are seen in another shape.
#include "ops/ops.h"
#include "ops/rows.h"

#define LONGEST_SEARCHED_ROW (1 << 24) // indices are reduced as floats

// The last group may have fewer.
static u64 group_channels(const Node *node) { return divide_up(node->result.extent[2], (u64)node->parameters[0]); }

static bool has_dense_planes(const View *view) {
    View first = *view;
    first.extent[3] = 1;
    return is_contiguous(&first);
}

static const char *group_norm_refusal(const Node *node) {
    const View *source = &node->sources[0];
    if (node->parameters[0] < 1 || !same_extents(source, &node->result)) return "it has unexpected shapes";
    if (!has_dense_planes(source) || !has_dense_planes(&node->result)) return "its groups are not contiguous";
    return source->extent[0] * source->extent[1] * group_channels(node) > INT32_MAX ? "its groups are too large"
                                                                                    : nullptr;
}

static const char *refusal(const Node *node) {
    const View *source = &node->sources[0], *result = &node->result;
    if (!is_float_format(source->format) || result->format != (node->op == OP_ARGMAX ? FORMAT_I32 : source->format))
        return "it takes floats";
    if (!has_dense_rows(source)) return "its rows are not dense, which the host takes for granted";
    if (view_rows(source) > INT32_MAX) return "it has 2^31 rows or more";
    if (node->op == OP_GROUP_NORM) return group_norm_refusal(node);
    if (!is_contiguous(result) || view_elements(result) != (node->op == OP_SUM ? 1 : view_rows(source)))
        return "its result has an unexpected shape";
    return node->op == OP_ARGMAX && source->extent[0] > LONGEST_SEARCHED_ROW ? "its rows are longer than 2^24"
                                                                             : nullptr;
}

static bool emit_sum(Builder *b, const Node *node) {
    RowWork work = {.kind = ROWS_SUM, .source = node->sources[0]};
    const u64 rows = view_rows(&work.source);
    if (rows > 1) {
        const View sums = temporary(b, rows * sizeof(float));
        work.result = one_for_each_row(&sums, &work.source);
        if (!emit_rows(b, &work)) return false;
        work.source = sums;
    }
    work.result = node->result;
    return emit_rows(b, &work);
}

// Each of `count` groups of `channels`, from the channel `first` on, as one row.
static View groups_as_rows(const View *view, u64 first, u64 channels, u64 count) {
    const u64 plane = view->extent[0] * view->extent[1];
    View rows = reshaped(view, (const u64[]){plane * channels, count, 1, view->extent[3]});
    rows.offset += format_bytes(view->format, first * plane);
    rows.stride[3] = view->stride[3];
    return rows;
}

static bool norm_groups(Builder *b, const Node *node, u64 first, u64 channels, u64 count) {
    const RowWork work = {.kind = ROWS_NORM,
                          .source = groups_as_rows(&node->sources[0], first, channels, count),
                          .result = groups_as_rows(&node->result, first, channels, count),
                          .parameter = float_parameter(node, 1)};
    return emit_rows(b, &work);
}

static bool emit_group_norm(Builder *b, const Node *node) {
    const u64 all = node->result.extent[2], channels = group_channels(node), rest = all % channels;
    return norm_groups(b, node, 0, channels, all / channels) && (!rest || norm_groups(b, node, all - rest, rest, 1));
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    if (node->op == OP_SUM) return emit_sum(b, node);
    if (node->op == OP_GROUP_NORM) return emit_group_norm(b, node);
    const RowWork work = {
        .kind = ROWS_ARGMAX, .source = node->sources[0], .result = one_for_each_row(&node->result, &node->sources[0])};
    return emit_rows(b, &work);
}

const Family regrouped_family = {refusal, emit};
