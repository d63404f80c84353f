// OUT_PROD is a product of its sources' transposes, which go to scratch memory. A small one is quicker in one launch.
#include "ops/gather/gather.h"
#include "ops/ops.h"

#define MOST_GATHERED_MULTIPLIES (1 << 23)
#define LONGEST_GATHERED_SUM 256

static View transpose_for(const View *source) {
    const u64 extent[4] = {source->extent[1], source->extent[0], source->extent[2], source->extent[3]};
    return reshaped(&(View){.stride = {sizeof(float)}, .format = FORMAT_F32, .producer = NO_NODE}, extent);
}

static Node as_product(const Node *node) {
    return (Node){.result = node->result,
                  .sources = {transpose_for(&node->sources[0]), transpose_for(&node->sources[1])},
                  .op = OP_MUL_MAT,
                  .source_count = 2};
}

static const char *refusal(const Node *node) {
    const u64 *x = node->sources[0].extent, *y = node->sources[1].extent;
    for (const View *source = node->sources; source < node->sources + 2; source++)
        if (!is_float_format(source->format) && !is_block_format(source->format)) return "it takes floats or blocks";
    if (x[1] != y[1] || y[2] % x[2] || y[3] % x[3] || !has_extents(&node->result, x[0], y[0], y[2], y[3]))
        return "its result has an unexpected shape";
    const Node product = as_product(node);
    return op_refusal(&product);
}

static bool fill_transpose(Builder *b, const View *source, View *transpose) {
    const View room = temporary(b, view_elements(source) * sizeof(float));
    transpose->buffer = room.buffer, transpose->offset = room.offset;
    Node copy = {.result = *transpose, .sources = {*source}, .op = OP_CPY, .source_count = 1};
    for (int d = 0; d < 2; d++)
        copy.result.extent[d] = source->extent[d], copy.result.stride[d] = transpose->stride[!d];
    return emit_node(b, &copy);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    Gather small = {.kind = GATHER_OUTER, .x = node->sources[0], .y = node->sources[1], .result = node->result};
    const u64 length = small.x.extent[1];
    if (length <= LONGEST_GATHERED_SUM && length * view_elements(&node->result) <= MOST_GATHERED_MULTIPLIES &&
        is_float_format(small.x.format) && is_float_format(small.y.format) &&
        view_rows(&small.x) == view_rows(&small.y))
        return emit_gather(b, &small);
    Node product = as_product(node);
    return fill_transpose(b, &node->sources[0], &product.sources[0]) &&
           fill_transpose(b, &node->sources[1], &product.sources[1]) && emit_node(b, &product);
}

const Family outer_family = {refusal, emit};
