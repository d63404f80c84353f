// Norms, softmax and sums along rows: kernels/rows.cl.
#include "ops/rows.h"

#include "ops/ops.h"
#include "ops/steps.h"

#define THREADS 256
#define LONGEST_WARP_ROW 256
#define LONGEST_WHOLE_ROW 16384 // unless there are enough rows to fill the device
#define SHORTEST_PIECE 4096     // what a work-group holds in registers
#define MOST_PIECES 1024        // of a row, since each reads the summaries of all

static const u8 KINDS[OP_COUNT] = {[OP_RMS_NORM] = ROWS_RMS_NORM, [OP_NORM] = ROWS_NORM,    [OP_L2_NORM] = ROWS_L2_NORM,
                                   [OP_SOFT_MAX] = ROWS_SOFT_MAX, [OP_SUM_ROWS] = ROWS_SUM, [OP_MEAN] = ROWS_MEAN};

static const char *refusal(const Node *node) {
    const View *mask = &node->sources[1], *sinks = &node->sources[2];
    if (!is_float_format(node->sources[0].format) || !is_float_format(node->result.format)) return "it takes floats";
    if (mask->format && (!is_float_format(mask->format) || !has_dense_rows(mask)))
        return "its mask is not dense floats";
    if (sinks->format && (sinks->format != FORMAT_F32 || !has_dense_rows(sinks))) return "its sinks are not dense F32";
    return view_rows(&node->result) > INT32_MAX ? "it has 2^31 rows or more" : NULL;
}

// A few rows get many threads, for their latency. Among many, a thread takes as much of a row as it can hold.
Grid form_teams(Builder *b, u64 rows, u64 length, u64 most_held) {
    const Adapter *adapter = b->adapter;
    const bool few = rows < adapter->units, many = rows >= 8 * (u64)adapter->units;
    const u64 most_threads = adapter->is_cpu ? 32 : few && length > 1024 && adapter->ptx ? 1024 : THREADS;
    const u64 team = length <= LONGEST_WARP_ROW ? 32
                     : many ? clamped(power_of_two_from(divide_up(length, most_held)), 32, most_threads)
                            : most_threads;
    const u64 threads = team == 32 ? most_threads : team;
    const u64 held = clamped(power_of_two_from(divide_up(length, team)), 4, threads > THREADS ? 8 : most_held);
    constant(b, "TEAM", team);
    constant(b, "HELD", adapter->is_cpu ? 4 : held);
    constant(b, "LONG", adapter->is_cpu || length > team * held);
    return (Grid){.groups = divide_up(rows, threads / team),
                  .threads = threads,
                  .shared_bytes = 2 * threads / 32 * sizeof(float)};
}

static bool emit_pass(Builder *b, const RowWork *work, u32 pass, u64 piece_length, const View *summaries) {
    const View *source = &work->source, *mask = &work->mask;
    start_launch(b, "rows");
    RowsArgs args = {.source = operand_of(b, source),
                     .result = operand_of(b, &work->result),
                     .mask = operand_of(b, mask),
                     .sinks = address_of(b, &work->sinks),
                     .summaries = address_of(b, summaries),
                     .pieces = (u32)divide_up(source->extent[0], piece_length),
                     .piece_length = (u32)piece_length,
                     .parameter = work->parameter,
                     .max_bias = work->max_bias};
    copy_extents(args.extent, source);
    copy_extents(args.mask_extent, mask);
    StepList steps = {.steps = args.steps};
    if (work->chain && pass != PASS_SUMMARIZE) add_chain_steps(b, &steps, work->chain, 0, NO_NODE);
    define_steps(b, &steps);
    constant(b, "KIND", work->kind);
    constant(b, "PASS", pass);
    constant(b, "SOURCE_FORMAT", source->format);
    constant(b, "RESULT_FORMAT", work->result.format);
    constant(b, "MASK_FORMAT", mask->format);
    constant(b, "SINKS", work->sinks.format != FORMAT_NONE);
    constant(b, "DENSE", has_dense_rows(source) && has_dense_rows(&work->result));
    const bool only_joins = pass == PASS_FINISH && work->kind >= ROWS_SUM;
    const u64 length = only_joins ? args.pieces : piece_length;
    const u64 most_held = steps.count < 2 ? 16 : 4; // operands take registers too
    const Grid grid = form_teams(b, view_rows(source) * (only_joins ? 1 : args.pieces), length, most_held);
    return submit_launch(b, grid, &args, sizeof args);
}

bool emit_rows(Builder *b, const RowWork *work) {
    const u64 rows = view_rows(&work->source), length = work->source.extent[0];
    if (length <= LONGEST_WHOLE_ROW || rows >= 4 * (u64)b->adapter->units)
        return emit_pass(b, work, PASS_WHOLE, length, &(View){0});
    const u64 piece_length = round_up(divide_up(length, MOST_PIECES), SHORTEST_PIECE);
    const View summaries = temporary(b, rows * divide_up(length, piece_length) * sizeof(Summary));
    return emit_pass(b, work, PASS_SUMMARIZE, piece_length, &summaries) &&
           emit_pass(b, work, PASS_FINISH, piece_length, &summaries);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Chain *chain = &fusion->after[0];
    const Node *node = &b->nodes[chain->nodes[0]];
    const RowWork work = {.kind = KINDS[node->op],
                          .source = node->sources[0],
                          .result = chain_result(b, chain),
                          .mask = node->sources[1],
                          .sinks = node->sources[2],
                          .parameter = float_parameter(node, 0),
                          .max_bias = float_parameter(node, 1),
                          .chain = chain};
    return emit_rows(b, &work);
}

const Family rows_family = {refusal, emit};
