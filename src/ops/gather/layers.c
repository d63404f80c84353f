// The gather family's ops for particular architectures: windows, relative positions and hyper-connections.
#include "ops/gather/gather.h"

// `cut` has the windows of `whole`, which are padded at its far edges.
static bool read_windows(Gather *g, const View *whole, const View *cut, i32 side) {
    if (side < 1) return false;
    const u64 columns = divide_up(whole->extent[1], (u64)side), rows = divide_up(whole->extent[2], (u64)side);
    g->args.words[0] = side, g->args.words[1] = (i32)columns;
    return whole->extent[3] == 1 && has_extents(cut, whole->extent[0], (u64)side, (u64)side, columns * rows);
}

bool read_partition(const Node *node, Gather *g) {
    const i32 columns = node->parameters[0], rows = node->parameters[1];
    g->kind = GATHER_WINDOWS;
    return read_windows(g, &g->x, &g->result, node->parameters[2]) && columns == g->args.words[1] &&
           (i64)columns * rows == (i64)g->result.extent[3];
}

bool read_reunion(const Node *node, Gather *g) {
    g->kind = GATHER_REUNITED;
    return read_windows(g, &g->result, &g->x, node->parameters[0]);
}

bool read_relative_rows(const Node *node, Gather *g) {
    const u64 *extent = node->result.extent;
    g->kind = GATHER_RELATIVE;
    return g->x.format == g->result.format && extent[3] == 1 &&
           has_extents(&g->x, extent[0], extent[1] + extent[2] - 1, 1, 1);
}

// The word only says whether the result is in place.
bool read_relative_bias(const Node *node, Gather *g) {
    const u64 *terms = node->sources[1].extent, side = terms[0];
    if (!same_extents(&g->y, &g->z) || !is_contiguous(&g->y) || !is_contiguous(&g->z)) return false;
    g->kind = GATHER_BIASED;
    g->args.words[0] = (i32)side;
    g->y = reshaped(&g->y, (const u64[]){side, terms[1] * terms[2], terms[3], 1});
    g->z = reshaped(&g->z, g->y.extent);
    return (u32)node->parameters[0] <= 1 && same_extents(&g->x, &g->result) &&
           has_extents(&g->x, side * side, g->y.extent[1], terms[3], 1);
}

// A matrix with a dimension of one put in, along which it is broadcast.
static View widened(const View *matrix, int axis) {
    View view = *matrix;
    for (int d = 2; d > axis; d--) view.extent[d] = view.extent[d - 1], view.stride[d] = view.stride[d - 1];
    view.extent[axis] = 1;
    return view;
}

// A sum of each token's residual streams, with a weight for each stream or a gate for each value. Older hosts leave the
// scale at zero.
bool read_stream_sum(const Node *node, Gather *g) {
    const u64 *x = node->sources[0].extent;
    const i32 gated = node->parameters[1];
    g->kind = GATHER_WEIGHED;
    g->args.words[0] = gated, g->args.numbers[0] = gated || node->parameters[0] ? float_parameter(node, 0) : 1;
    g->y = gated ? g->y : widened(&g->y, 0), g->result = widened(&g->result, 1);
    return (u32)gated <= 1 && x[3] == 1 && has_extents(&node->result, x[0], x[2], 1, 1) &&
           (gated ? same_extents(&g->x, &g->y) : has_extents(&node->sources[1], x[1], x[2], 1, 1));
}

// Each new stream is a mixture of the old ones, plus its share of the layer's output.
bool read_stream_mix(const Node *node, Gather *g) {
    enum { OUTPUT, STREAMS, SHARES, MIXTURE };
    const View *s = node->sources;
    const u64 width = node->result.extent[0], streams = node->result.extent[1], tokens = node->result.extent[2];
    g->kind = GATHER_MIXED;
    g->x = s[STREAMS], g->y = s[MIXTURE], g->z = widened(&s[OUTPUT], 1), g->w = widened(&s[SHARES], 0);
    return s[OUTPUT].format == FORMAT_F32 && node->result.extent[3] == 1 && same_extents(&s[STREAMS], &node->result) &&
           has_extents(&s[OUTPUT], width, tokens, 1, 1) && has_extents(&s[SHARES], streams, tokens, 1, 1) &&
           (!s[MIXTURE].format || has_extents(&s[MIXTURE], streams, streams, tokens, 1));
}
