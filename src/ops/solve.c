// SOLVE_TRI: kernels/solve.cl.
#include "args/solve.h"
#include "ops/ops.h"

#define THREADS 128
#define MOST_UNKNOWNS 512 // they must fit in registers

static const char *refusal(const Node *node) {
    const View *matrix = &node->sources[0], *sides = &node->sources[1];
    if (matrix->format != FORMAT_F32 || sides->format != FORMAT_F32 || node->result.format != FORMAT_F32)
        return "it takes F32";
    View square = *sides;
    square.extent[0] = sides->extent[1];
    if (!same_extents(matrix, &square) || !same_extents(sides, &node->result)) return "it has unexpected shapes";
    return sides->extent[1] > MOST_UNKNOWNS ? "it has more than 512 unknowns" : NULL;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const u64 *extent = node->result.extent;
    start_launch(b, "solve");
    SolveArgs args = {.matrix = operand_of(b, &node->sources[0]),
                      .sides = operand_of(b, &node->sources[1]),
                      .result = operand_of(b, &node->result)};
    copy_extents(args.extent, &node->result);
    constant(b, "HELD", power_of_two_from(divide_up(extent[1], 32)));
    const Grid grid = {.groups = divide_up(extent[0], THREADS / 32) * extent[2] * extent[3], .threads = THREADS};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family solve_family = {refusal, emit};
