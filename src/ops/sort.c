// ARGSORT and TOP_K: kernels/sort.cl.
#include "args/sort.h"
#include "ops/ops.h"

#define THREADS 128
#define LONGEST_SINGLE_PASS 1024 // the work of a first pass grows with the square of its span
#define FIRST_SPAN 512           // a multiple of THREADS
#define MERGED_RUNS 8

static const char *refusal(const Node *node) {
    const View *source = &node->sources[0], *result = &node->result;
    if (source->format != FORMAT_F32 || !has_dense_rows(source) || result->format != FORMAT_I32 ||
        !has_dense_rows(result))
        return "it takes dense F32 rows";
    if ((u32)node->parameters[0] > 1) return "it has an order that Kiln does not know";
    View expected = *source;
    if (node->op == OP_TOP_K) expected.extent[0] = smaller(source->extent[0], result->extent[0]);
    return same_extents(result, &expected) ? nullptr : "its result has an unexpected shape";
}

// In each row, once its runs stand for so many values each.
static u64 entry_count(const Node *node, u64 span) {
    return divide_up(node->sources[0].extent[0], span) * smaller(span, node->result.extent[0]);
}

static View entries_in(View scratch, const Node *node, u64 span) {
    const u64 *extent = node->result.extent;
    scratch.format = FORMAT_I64;
    return reshaped(&scratch, (const u64[]){entry_count(node, span), extent[1], extent[2], extent[3]});
}

// `source_span` is zero for the first pass.
static bool emit_pass(Builder *b, const Node *node, const View *from, u64 source_span, const View *to, u64 span) {
    start_launch(b, "sort");
    SortArgs args = {.source = operand_of(b, from),
                     .result = operand_of(b, to),
                     .kept = (u32)node->result.extent[0],
                     .span = (u32)span,
                     .source_span = (u32)source_span,
                     .shares = (u32)divide_up(from->extent[0], THREADS)};
    copy_extents(args.extent, &node->sources[0]);
    constant(b, "DESCENDING", !source_span && (node->op == OP_TOP_K || node->parameters[0]));
    constant(b, "MERGE", source_span != 0);
    constant(b, "MERGED_RUNS", MERGED_RUNS);
    constant(b, "LAST", to->format == FORMAT_I32);
    const Grid grid = {
        .groups = view_rows(from) * args.shares, .threads = THREADS, .shared_bytes = THREADS * sizeof(u32)};
    return submit_launch(b, grid, &args, sizeof args);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const u64 length = node->sources[0].extent[0];
    View from = node->sources[0];
    u64 source_span = 0;
    for (u64 span = FIRST_SPAN; length > LONGEST_SINGLE_PASS && span < length; span *= MERGED_RUNS) {
        const View to = entries_in(temporary(b, entry_count(node, span) * view_rows(&from) * sizeof(u64)), node, span);
        if (!emit_pass(b, node, &from, source_span, &to, span)) return false;
        from = to, source_span = span;
    }
    return emit_pass(b, node, &from, source_span, &node->result, length);
}

const Family sort_family = {refusal, emit};
