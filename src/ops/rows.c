// Norms, softmax and sums along rows: kernels/rows.cl.
#include "ops/rows.h"

#include "ops/ops.h"
#include "ops/steps.h"

#define THREADS 256
#define LONGEST_WARP_ROW 256
#define LONGEST_WHOLE_ROW 16384 // unless there are enough rows to fill the device
#define SHORTEST_PIECE 4096     // what a work-group holds in registers
#define CACHED_BYTES MIB(18)    // what a large GPU's cache keeps of a source, while a result passes through
#define MOST_PIECES 1024        // of a row, since each reads the summaries of all

static const u8 KINDS[OP_COUNT] = {[OP_RMS_NORM] = ROWS_RMS_NORM, [OP_NORM] = ROWS_NORM,    [OP_L2_NORM] = ROWS_L2_NORM,
                                   [OP_SOFT_MAX] = ROWS_SOFT_MAX, [OP_SUM_ROWS] = ROWS_SUM, [OP_MEAN] = ROWS_MEAN};

static const char *refusal(const Node *node) {
    const View *mask = &node->sources[1], *sinks = &node->sources[2];
    if (!is_float_format(node->sources[0].format) || !is_float_format(node->result.format)) return "it takes floats";
    if (mask->format && (!is_float_format(mask->format) || !has_dense_rows(mask)))
        return "its mask is not dense floats";
    if (sinks->format && (sinks->format != FORMAT_F32 || !has_dense_rows(sinks))) return "its sinks are not dense F32";
    return view_rows(&node->result) > INT32_MAX ? "it has 2^31 rows or more" : nullptr;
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

// The rows of one launch, and how each is cut.
typedef struct {
    u64 first, count, finishing, piece_length;
    View summaries;
} Cut;

static bool emit_pass(Builder *b, const RowWork *work, u32 pass, const Cut *cut) {
    const u64 pieces = divide_up(work->source.extent[0], cut->piece_length);
    const View *source = &work->source, *mask = &work->mask;
    start_launch(b, "rows");
    RowsArgs args = {.source = operand_of(b, source),
                     .result = operand_of(b, &work->result),
                     .mask = operand_of(b, mask),
                     .sinks = address_of(b, &work->sinks),
                     .summaries = address_of(b, &cut->summaries),
                     .pieces = (u32)pieces,
                     .piece_length = (u32)cut->piece_length,
                     .first_team = (u32)(cut->first * pieces),
                     .finishing = (u32)(cut->finishing * pieces),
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
    const u64 length = only_joins ? pieces : cut->piece_length;
    const u64 most_held = steps.count < 2 ? 16 : 4; // operands take registers too
    const Grid grid = form_teams(b, cut->count * (only_joins ? 1 : pieces), length, most_held);
    return submit_launch(b, grid, &args, sizeof args);
}

bool emit_rows(Builder *b, const RowWork *work) {
    const u64 rows = view_rows(&work->source), length = work->source.extent[0];
    Cut cut = {.count = rows, .piece_length = length};
    if (length <= LONGEST_WHOLE_ROW || rows >= 4 * (u64)b->adapter->units) return emit_pass(b, work, PASS_WHOLE, &cut);
    cut.piece_length = round_up(divide_up(length, MOST_PIECES), SHORTEST_PIECE);
    cut.summaries = temporary(b, rows * divide_up(length, cut.piece_length) * sizeof(Summary));

    // Rows that are read twice are taken a few at a time, so that the cache still has them.
    const u64 bytes = work->kind < ROWS_SUM ? format_bytes(work->source.format, rows * length) : 1;
    const u64 each = b->adapter->is_cpu ? rows : divide_up(rows, divide_up(bytes, CACHED_BYTES));
    cut.count = each;
    if (!emit_pass(b, work, PASS_SUMMARIZE, &cut)) return false;
    for (; cut.first + each < rows; cut.first += each) {
        cut.finishing = each, cut.count = smaller(2 * each, rows - cut.first);
        if (!emit_pass(b, work, PASS_BOTH, &cut)) return false;
    }
    cut.count = rows - cut.first;
    return emit_pass(b, work, PASS_FINISH, &cut);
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
