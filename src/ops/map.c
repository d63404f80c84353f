// Elementwise ops, copies, row lookups and row writes: kernels/map.cl and transpose.cl.
#include "args/map.h"
#include "ops/bits.h"
#include "ops/ops.h"
#include "ops/steps.h"

#define THREADS 256
#define FEW_RUNS 4096 // which are spread over more units
#define TILE 64
#define SHORTEST_TURNED 16 // side of a plane that is worth turning in tiles

static bool is_readable(Format format) { return is_float_format(format) || is_block_format(format); }

// By kernels/formats/quantize.h.
static bool is_quantizable(Format format) {
    return format_shape(format)->weights == 32 || format == FORMAT_NVFP4 || format == FORMAT_Q1_0 ||
           format == FORMAT_Q2_0 || format == FORMAT_TQ2_0 || format == FORMAT_Q6_K;
}

static const char *step_refusal(const Node *node) {
    const View *x = &node->sources[0], *y = &node->sources[1];
    if (!is_float_format(node->result.format) || !is_float_format(x->format) ||
        (y->format && !is_float_format(y->format)))
        return "elementwise ops take floats";
    if (picks_operand(node->op) && node->sources[2].format != FORMAT_I32) return "its ids are not I32";
    return same_extents(x, &node->result) ? nullptr : "its result has an unexpected shape";
}

static const char *refusal(const Node *node) {
    if (is_step(node->op)) return step_refusal(node);
    const Format from = node->sources[0].format, to = node->result.format, indices = node->sources[1].format;
    if (indices && indices != FORMAT_I32 && indices != FORMAT_I64) return "its indices are not integers";
    if (from == to)
        return moves_as_bits(&node->sources[0]) && moves_as_bits(&node->result)
                   ? nullptr
                   : "its elements are wider than 32 bits, and its rows are not dense or exceed 4 GiB";
    if (from == FORMAT_I32 || to == FORMAT_I32)
        return from == FORMAT_F32 || to == FORMAT_F32 ? nullptr : "I32 converts only to and from F32";
    if (!is_readable(from) || !is_readable(to)) return "I8, I16 and I64 do not convert";
    return is_float_format(to) || is_quantizable(to) ? nullptr
                                                     : "no cache uses this format, and Kiln has no quantizer for it";
}

static u32 index_use(const Node *node) {
    return node->op == OP_GET_ROWS   ? INDEX_SOURCE_ROW
           : node->op == OP_SET_ROWS ? INDEX_RESULT_ROW
           : picks_operand(node->op) ? INDEX_STEP_ROW
                                     : INDEX_NOTHING;
}

static bool runs_aligned(const View *view) {
    return is_block_format(view->format) ||
           (is_float_format(view->format) && rows_aligned(view, format_bytes(view->format, 4)));
}

// The dimension along which the view's values are adjacent, if it is long enough; or -1.
static int adjacent_dimension(const View *view) {
    for (int d = 0; d < 4 && !is_block_format(view->format); d++)
        if (view->extent[d] >= SHORTEST_TURNED && view->stride[d] == format_bytes(view->format, 1)) return d;
    return -1;
}

static View with_leading(const View *view, int first, int second) {
    View result = *view;
    for (int d = 0, rest = 2; d < 4; d++) {
        const int to = d == first ? 0 : d == second ? 1 : rest++;
        result.extent[to] = view->extent[d], result.stride[to] = view->stride[d];
    }
    return result;
}

static bool emit_transpose(Builder *b, const View *from, const View *to) {
    const int first = adjacent_dimension(to), second = adjacent_dimension(from);
    const View source = with_leading(from, first, second), result = with_leading(to, first, second);
    start_launch(b, "transpose");
    MapArgs args = {.source = operand_of(b, &source), .result = operand_of(b, &result)};
    copy_extents(args.extent, &result);
    constant(b, "SOURCE_FORMAT", source.format);
    constant(b, "RESULT_FORMAT", result.format);
    constant(b, "TILE", TILE);
    const u64 *extent = result.extent;
    const Grid grid = {.groups = divide_up(extent[0], TILE) * divide_up(extent[1], TILE) * extent[2] * extent[3],
                       .threads = THREADS,
                       .shared_bytes = sizeof(float) * TILE * (TILE + 1)};
    return submit_launch(b, grid, &args, sizeof args);
}

static bool transposes(const View *source, const View *result) {
    const int from = adjacent_dimension(source), to = adjacent_dimension(result);
    return same_extents(source, result) && from >= 0 && to >= 0 && from != to;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Chain *chain = &fusion->after[0];
    const Node *node = &b->nodes[chain->nodes[0]];
    const View *indices = &node->sources[picks_operand(node->op) ? 2 : 1];
    View source = node->sources[0], result = chain_result(b, chain);
    if (!is_step(node->op) && chain->count == 1 && source.format == result.format)
        source = as_bits(&source), result = as_bits(&result);
    if (is_copy(node->op) && !same_extents(&source, &result) && !is_block_format(source.format) &&
        is_contiguous(&source))
        source = reshaped(&source, result.extent);
    if (is_copy(node->op) && chain->count == 1) {
        if (!same_extents(&source, &result) && !is_block_format(source.format) && !is_block_format(result.format) &&
            is_contiguous(&result))
            result = reshaped(&result, source.extent);
        if (transposes(&source, &result)) return emit_transpose(b, &source, &result);
    }

    const View *shape = node->op == OP_SET_ROWS ? &source : &result;
    const bool reshapes = is_copy(node->op) && !same_extents(&source, &result), repeats = node->op == OP_REPEAT;
    const u64 run = is_block_format(result.format)   ? format_shape(result.format)->weights
                    : is_block_format(source.format) ? 8
                                                     : 4;
    start_launch(b, "map");
    MapArgs args = {.source = operand_of(b, &source),
                    .result = operand_of(b, &result),
                    .runs = divide_up(shape->extent[0], run) * view_rows(shape)};
    copy_extents(args.extent, shape);
    copy_extents(args.source_extent, &source);
    if (index_use(node)) {
        args.indices = operand_of(b, indices);
        copy_extents(args.index_extent, indices);
    }
    StepList steps = {.steps = args.steps};
    if (is_step(node->op)) add_step(b, &steps, node, 0, 0, NO_NODE);
    add_chain_steps(b, &steps, chain, 0, NO_NODE);
    define_steps(b, &steps);
    constant(b, "SOURCE_FORMAT", source.format);
    constant(b, "RESULT_FORMAT", result.format);
    constant(b, "INDEXES", index_use(node));
    constant(b, "INDEX_FORMAT", index_use(node) ? indices->format : FORMAT_NONE);
    constant(b, "RESHAPED", reshapes);
    constant(b, "REPEATED", repeats);
    constant(b, "RUN", run);
    constant(b, "ALIGNED", !reshapes && source.extent[0] % 4 == 0 && runs_aligned(&source) && runs_aligned(&result));
    constant(b, "WIDE", view_elements(shape) > INT32_MAX);
    const u64 threads = args.runs <= FEW_RUNS ? THREADS / 2 : THREADS;
    const Grid grid = {.groups = divide_up(args.runs, threads),
                       .threads = threads,
                       .shared_bytes = run == 32 ? THREADS * (sizeof(u64) + format_bytes(result.format, run)) : 0};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family map_family = {refusal, emit};
