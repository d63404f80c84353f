// Joining, padding, masking, resizing and the like: kernels/gather.cl.
#include "ops/gather/gather.h"

#include <math.h>

#include "ops/bits.h"
#include "ops/ops.h"

#define THREADS 256
#define LONG_RUN 4
#define UNIT_THREADS 2048 // about as many as fill a unit

static bool move_bits(Gather *g) {
    if (g->x.format != g->result.format || g->y.format != g->result.format || !moves_as_bits(&g->x) ||
        !moves_as_bits(&g->y) || !moves_as_bits(&g->result))
        return false;
    g->x = as_bits(&g->x), g->y = as_bits(&g->y), g->result = as_bits(&g->result);
    return true;
}

static bool read_concat(const Node *node, Gather *g) {
    const u32 axis = (u32)node->parameters[0];
    if (axis > 3 || !move_bits(g)) return false;
    g->kind = GATHER_JOINED;
    g->args.words[axis] = (i32)g->x.extent[axis];
    View whole = g->x, other = g->y;
    whole.extent[axis] = other.extent[axis] = g->x.extent[axis] + g->y.extent[axis];
    return same_extents(&whole, &g->result) && same_extents(&other, &g->result);
}

// The words are the margins before and after each dimension.
static bool read_pad(const Node *node, Gather *g) {
    enum { CIRCULAR = 8 };
    const i32 circular = node->parameters[CIRCULAR];
    g->kind = node->op == OP_PAD_REFLECT_1D ? GATHER_MIRRORED : circular ? GATHER_WRAPPED : GATHER_PADDED;
    for (size_t d = 0; d < 4; d++) {
        const i64 before = node->parameters[2 * d], after = node->parameters[2 * d + 1], length = (i64)g->x.extent[d];
        g->args.words[d] = (i32)before;
        if ((i64)g->result.extent[d] != before + length + after) return false;
        if (g->kind == GATHER_MIRRORED && (before >= length || after >= length)) return false;
    }
    return circular == 0 || circular == 1;
}

static bool read_roll(const Node *node, Gather *g) {
    g->kind = GATHER_WRAPPED;
    memcpy(g->args.words, node->parameters, sizeof g->args.words);
    return same_extents(&g->x, &g->result);
}

static void keep_band(Gather *g, i32 first, i32 last, float elsewhere) {
    g->kind = GATHER_BAND;
    g->args.words[0] = first, g->args.words[1] = last, g->args.numbers[0] = elsewhere;
}

static bool read_triangle(const Node *node, Gather *g) {
    static const i32 BANDS[][2] = {{0, INT32_MAX}, {1, INT32_MAX}, {INT32_MIN, 0}, {INT32_MIN, -1}};
    const u32 type = (u32)node->parameters[0];
    if (type >= COUNT_OF(BANDS)) return false;
    keep_band(g, BANDS[type][0], BANDS[type][1], 0);
    return same_extents(&g->x, &g->result);
}

static bool read_causal_mask(const Node *node, Gather *g) {
    keep_band(g, INT32_MIN, node->parameters[0], node->op == OP_DIAG_MASK_INF ? -INFINITY : 0);
    return node->parameters[0] >= 0 && same_extents(&g->x, &g->result);
}

static bool read_diagonal(const Node *node, Gather *g) {
    const u64 *extent = node->sources[0].extent;
    keep_band(g, 0, 0, 0);
    return extent[1] == 1 && has_extents(&g->result, extent[0], extent[0], extent[2], extent[3]);
}

// SET and ACC write y into a window of the result, which three strides and an offset describe.
static bool read_window(const Node *node, Gather *g) {
    if (!same_extents(&g->x, &g->result) || g->x.format != g->result.format || !is_contiguous(&g->result) ||
        is_block_format(g->x.format) || format_bytes(g->x.format, 1) > 4)
        return false;
    const Range whole = view_range(&g->result);
    g->result = reshaped(&g->result, g->y.extent);
    for (int i = 0; i < 4; i++)
        if (node->parameters[i] < 0 || (u64)node->parameters[i] % g->result.stride[0]) return false;
    for (int d = 1; d < 4; d++) g->result.stride[d] = (u64)node->parameters[d - 1];
    g->result.offset += (u64)node->parameters[3];
    g->kind = node->op == OP_ACC ? GATHER_SUM : GATHER_PADDED;
    g->x = node->op == OP_ACC ? g->result : g->y;
    return view_range(&g->result).end <= whole.end && (node->op == OP_ACC || move_bits(g));
}

static bool read_range(const Node *node, Gather *g) {
    g->kind = GATHER_RAMP;
    g->args.numbers[0] = float_parameter(node, 0), g->args.numbers[1] = float_parameter(node, 2);
    return view_rows(&g->result) == 1;
}

static bool read_timesteps(const Node *node, Gather *g) {
    g->kind = GATHER_WAVES;
    g->args.numbers[0] = logf((float)node->parameters[1]);
    return has_extents(&g->result, (u64)node->parameters[0], g->x.extent[0], 1, 1);
}

static bool read_xielu(const Node *node, Gather *g) {
    g->kind = GATHER_XIELU;
    for (int i = 0; i < 4; i++) g->args.numbers[i] = float_parameter(node, i);
    return same_extents(&g->x, &g->result);
}

static bool read_resize(const Node *node, Gather *g) {
    enum { NEAREST, LINEAR, CUBIC, ALIGN_CORNERS = 1 << 8, ANTIALIAS = 1 << 9 };
    const bool aligned = node->parameters[0] & ALIGN_CORNERS;
    for (int d = 0; d < 4; d++) {
        const u64 from = g->x.extent[d], to = g->result.extent[d], ends = aligned && d < 2 && from > 1 && to > 1;
        g->args.numbers[d] = (float)(to - ends) / (float)(from - ends);
    }
    g->args.numbers[4] = aligned ? 0 : 0.5F;
    switch (node->parameters[0] & ~ALIGN_CORNERS) {
    case NEAREST: g->kind = GATHER_NEAREST; return true;
    case LINEAR: g->kind = GATHER_LINEAR; return true;
    case CUBIC: g->kind = GATHER_CUBIC; return true;
    case LINEAR | ANTIALIAS: g->kind = GATHER_SMOOTHED; return !aligned;
    default: return false;
    }
}

// clang-format off
static Reader *const READERS[OP_COUNT] = {
    [OP_CONCAT]             = read_concat,
    [OP_PAD]                = read_pad,
    [OP_PAD_REFLECT_1D]     = read_pad,
    [OP_ROLL]               = read_roll,
    [OP_TRI]                = read_triangle,
    [OP_DIAG_MASK_INF]      = read_causal_mask,
    [OP_DIAG_MASK_ZERO]     = read_causal_mask,
    [OP_DIAG]               = read_diagonal,
    [OP_SET]                = read_window,
    [OP_ACC]                = read_window,
    [OP_ARANGE]             = read_range,
    [OP_TIMESTEP_EMBEDDING] = read_timesteps,
    [OP_XIELU]              = read_xielu,
    [OP_UPSCALE]            = read_resize,
    [OP_WIN_PART]           = read_partition,
    [OP_WIN_UNPART]         = read_reunion,
    [OP_GET_REL_POS]        = read_relative_rows,
    [OP_ADD_REL_POS]        = read_relative_bias,
    [OP_DSV4_HC_PRE]        = read_stream_sum,
    [OP_DSV4_HC_POST]       = read_stream_mix,
    [OP_REPEAT_BACK]        = read_repeat_sum,
    [OP_GET_ROWS_BACK]      = read_row_sums,
    [OP_OPT_STEP_SGD]       = read_descent,
    [OP_OPT_STEP_ADAMW]     = read_adam};
// clang-format on

static bool read_node(const Node *node, Gather *g) {
    const View *s = node->sources;
    *g = (Gather){.x = s[0], .y = s[1], .z = s[2], .w = s[3], .result = node->result};
    return READERS[node->op](node, g);
}

static bool has_known_formats(const Node *node) {
    if (node->op == OP_CONCAT || node->op == OP_SET) return true; // their readers decide
    const Format x = node->sources[0].format, y = node->sources[1].format;
    for (u32 i = 2; i < node->source_count; i++)
        if (node->sources[i].format != FORMAT_F32) return false;
    return is_float_format(node->result.format) &&
           (node->op == OP_GET_ROWS_BACK ? y == FORMAT_I32 : !y || is_float_format(y)) && (!x || is_float_format(x));
}

static const char *refusal(const Node *node) {
    if (!has_known_formats(node)) return "it takes floats";
    Gather g;
    if (!read_node(node, &g)) return "it has a type, a mode or a shape that Kiln does not know";
    return larger(view_elements(&node->result), view_elements(&g.result)) > UINT32_MAX - THREADS
               ? "it has 2^32 results or more"
               : nullptr;
}

bool emit_gather(Builder *b, Gather *g) {
    GatherArgs *a = &g->args;
    start_launch(b, "gather");
    a->x = operand_of(b, &g->x), a->y = operand_of(b, &g->y), a->result = operand_of(b, &g->result);
    a->z = operand_of(b, &g->z), a->w = operand_of(b, &g->w);
    const u64 length = g->result.extent[0], rows = view_rows(&g->result);
    const u64 run =
        length >= 8 * (u64)LONG_RUN && length / LONG_RUN * rows >= UNIT_THREADS * (u64)b->adapter->units ? LONG_RUN : 1;
    a->count = (u32)(divide_up(length, run) * rows);
    copy_extents(a->x_extent, &g->x);
    copy_extents(a->extent, &g->result);
    constant(b, "KIND", g->kind);
    constant(b, "RUN", run);
    constant(b, "X_FORMAT", g->x.format ? g->x.format : FORMAT_F32);
    constant(b, "Y_FORMAT", g->y.format);
    constant(b, "RESULT_FORMAT", g->result.format);
    return submit_launch(b, (Grid){.groups = divide_up(a->count, THREADS), .threads = THREADS}, a, sizeof *a);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    if ((node->op == OP_SET || node->op == OP_ACC) && !same_view(&node->sources[0], &node->result)) {
        Gather copy = {.kind = GATHER_PADDED, .x = as_bits(&node->sources[0]), .result = as_bits(&node->result)};
        if (!emit_gather(b, &copy)) return false;
    }
    Gather g;
    return read_node(node, &g) && emit_gather(b, &g);
}

const Family gather_family = {refusal, emit};
