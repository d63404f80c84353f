// SOLVE_TRI: kernels/solve.cl.
#include "args/solve.h"
#include "ops/ops.h"

#define THREADS 32

static const char *refusal(const Node *node) {
    const View *matrix = &node->sources[0], *sides = &node->sources[1];
    if (matrix->format != FORMAT_F32 || sides->format != FORMAT_F32 || node->result.format != FORMAT_F32)
        return "it takes F32";
    View square = *sides;
    square.extent[0] = sides->extent[1];
    return same_extents(matrix, &square) && same_extents(sides, &node->result) ? nullptr : "it has unexpected shapes";
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const u64 *extent = node->result.extent;
    start_launch(b, "solve");
    SolveArgs args = {.matrix = operand_of(b, &node->sources[0]),
                      .sides = operand_of(b, &node->sources[1]),
                      .result = operand_of(b, &node->result)};
    copy_extents(args.extent, &node->result);
    const Grid grid = {.groups = divide_up(extent[0], THREADS) * extent[2] * extent[3],
                       .threads = THREADS,
                       .shared_bytes = sizeof(float[SOLVED_BLOCK][SOLVED_BLOCK])};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family solve_family = {refusal, emit};
