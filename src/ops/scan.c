// CUMSUM: kernels/scan.cl.
#include "args/scan.h"
#include "ops/ops.h"

#define MOST_THREADS 256
#define MOST_ROUNDS 4
#define LONGEST_ROW (1 << 24) // each piece adds up the totals of all before it

static const char *refusal(const Node *node) {
    if (node->sources[0].format != FORMAT_F32 || node->result.format != FORMAT_F32) return "it takes F32";
    if (!same_extents(&node->sources[0], &node->result)) return "its result has an unexpected shape";
    return node->result.extent[0] > LONGEST_ROW ? "its rows are longer than 2^24" : nullptr;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const u64 runs = divide_up(node->result.extent[0], SCAN_RUN), threads = runs <= 32 ? 32 : MOST_THREADS;
    const u64 rounds = runs > threads ? MOST_ROUNDS : 1, pieces = divide_up(runs, rounds * threads);
    const bool aligned = node->result.extent[0] % SCAN_RUN == 0 && rows_aligned(&node->sources[0], 16) &&
                         rows_aligned(&node->result, 16);
    const Grid grid = {.groups = view_rows(&node->result) * pieces,
                       .threads = threads,
                       .shared_bytes = (1 + rounds) * threads / 32 * sizeof(float)};
    const View totals = pieces > 1 ? temporary(b, grid.groups * sizeof(float)) : (View){};
    for (int only_totals = pieces > 1; only_totals >= 0; only_totals--) {
        start_launch(b, "scan");
        ScanArgs args = {.source = operand_of(b, &node->sources[0]),
                         .result = operand_of(b, &node->result),
                         .totals = address_of(b, &totals),
                         .pieces = (u32)pieces};
        copy_extents(args.extent, &node->result);
        constant(b, "TOTALS", only_totals);
        constant(b, "ROUNDS", rounds);
        constant(b, "ALIGNED", aligned);
        if (!submit_launch(b, grid, &args, sizeof args)) return false;
    }
    return true;
}

const Family scan_family = {refusal, emit};
