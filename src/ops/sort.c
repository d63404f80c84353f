// ARGSORT: kernels/sort.cl.
#include "args/sort.h"
#include "ops/ops.h"

#define THREADS 128
#define LONGEST_ROW 4096 // the work grows with its square

static const char *refusal(const Node *node) {
    const View *source = &node->sources[0];
    if (source->format != FORMAT_F32 || !has_dense_rows(source) || node->result.format != FORMAT_I32)
        return "it takes dense F32 rows";
    if ((u32)node->parameters[0] > 1) return "it has an order that Kiln does not know";
    return source->extent[0] > LONGEST_ROW ? "its rows are longer than 4096" : NULL;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const View *source = &node->sources[0];
    start_launch(b, "sort");
    SortArgs args = {.source = operand_of(b, source),
                     .result = operand_of(b, &node->result),
                     .kept = (u32)node->result.extent[0],
                     .shares = (u32)divide_up(source->extent[0], THREADS)};
    copy_extents(args.extent, source);
    constant(b, "DESCENDING", node->parameters[0]);
    const Grid grid = {
        .groups = view_rows(source) * args.shares, .threads = THREADS, .shared_bytes = THREADS * sizeof(u32)};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family sort_family = {refusal, emit};
