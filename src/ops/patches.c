// Ops that sweep a patch over an image: kernels/patches/.
#include "args/patches.h"
#include "ops/ops.h"
#include "ops/recurrence/recurrence.h"

#define THREADS 256
#define TILE 64
#define TILE_DEPTH 16
#define LONG_RUN 8
#define LARGEST_UNROLLED 7 // side of a patch
#define NO_WORD (-1)

// How an op spells its sweep. A string names the axis of each of a tensor's dimensions, as in AXIS_LETTERS.
typedef struct {
    u32 kind, swept_axes;
    const char *weights, *image, *result;
    i32 step, pad, dilation; // the parameter word for the first axis; those for the others follow it
    bool transposed;
} Form;

static const char AXIS_LETTERS[] = "whdcn";

// clang-format off
static const Form IM2COL_1D = {PATCH_UNFOLD, 1, "wcn", "wcn", "cwn", 0, 2, 4, false}, FORMS[OP_COUNT] = {
    [OP_IM2COL]            = {PATCH_UNFOLD,      2, "whcn", "whcn", "cwhn", 0,       2,       4,       false},
    [OP_IM2COL_3D]         = {PATCH_UNFOLD,      3, "whdc", "whdc", "cwhd", 0,       3,       6,       false},
    [OP_COL2IM_1D]         = {PATCH_FOLD,        1, nullptr,   "cw",   "wc",   0,       2,       NO_WORD, true},
    [OP_POOL_1D]           = {PATCH_INSIDE_MEAN, 1, nullptr,   "whcn", "whcn", 2,       3,       NO_WORD, false},
    [OP_POOL_2D]           = {PATCH_MEAN,        2, nullptr,   "whcn", "whcn", 3,       5,       NO_WORD, false},
    [OP_SSM_CONV]          = {PATCH_DEPTHWISE,   1, "wc",   "wcn",  "cwn",  NO_WORD, NO_WORD, NO_WORD, false},
    [OP_CONV_2D_DW]        = {PATCH_DEPTHWISE,   2, "whnc", "whcn", "whcn", 0,       2,       4,       false},
    [OP_CONV_2D]           = {PATCH_CONVOLVE,    2, "whcn", "whcn", "whcn", 0,       2,       4,       false},
    [OP_CONV_3D]           = {PATCH_CONVOLVE,    3, "whdc", "whdc", "whdc", 0,       3,       6,       false},
    [OP_CONV_TRANSPOSE_1D] = {PATCH_CONVOLVE,    1, "wnc",  "wc",   "wc",   0,       1,       2,       true},
    [OP_CONV_TRANSPOSE_2D] = {PATCH_CONVOLVE,    2, "whnc", "whcn", "whcn", 0,       NO_WORD, NO_WORD, true}};
// clang-format on

typedef struct {
    Form form;
    const View *image, *weights;
    PatchArgs args; // without addresses
} Sweep;

// False if a dimension without a name is in use.
static bool name_axes(const View *view, const char *letters, Volume *volume) {
    *volume = (Volume){.extent = {1, 1, 1, 1, 1}};
    if (!letters) return true;
    u64 elements = 1;
    for (int d = 0; letters[d]; d++) {
        const size_t axis = (size_t)(strchr(AXIS_LETTERS, letters[d]) - AXIS_LETTERS);
        volume->extent[axis] = (u32)view->extent[d], volume->stride[axis] = view->stride[d];
        elements *= view->extent[d];
    }
    return is_float_format(view->format) && elements && elements == view_elements(view);
}

// Tensors have four dimensions, so with three spatial axes the batch shares the last.
static bool split_off_batch(Volume *volume, int axis, i64 kept) {
    if (kept <= 0 || volume->extent[axis] % kept) return false;
    volume->extent[AXIS_BATCH] = (u32)(volume->extent[axis] / kept);
    volume->stride[AXIS_BATCH] = volume->stride[axis] * (u64)kept;
    volume->extent[axis] = (u32)kept;
    return true;
}

static bool split_off_batches(const Node *node, PatchArgs *a) {
    enum { CHANNELS = 9, OUTPUT_CHANNELS = 11 };
    if (!split_off_batch(&a->image, AXIS_CHANNEL, node->parameters[CHANNELS])) return false;
    if (node->op == OP_IM2COL_3D)
        return split_off_batch(&a->result, AXIS_DEPTH, a->result.extent[AXIS_DEPTH] / a->image.extent[AXIS_BATCH]);
    return split_off_batch(&a->weights, AXIS_CHANNEL, node->parameters[CHANNELS]) &&
           split_off_batch(&a->result, AXIS_CHANNEL, node->parameters[OUTPUT_CHANNELS]);
}

// What the table cannot say.
static bool read_particulars(const Node *node, Sweep *s) {
    enum { POOL_MAXIMUM, POOL_MEAN };
    const i32 *words = node->parameters;
    PatchArgs *a = &s->args;
    switch (node->op) {
    case OP_IM2COL: return words[6] == 1 || (!words[6] && !words[3]);
    case OP_IM2COL_3D:
    case OP_CONV_3D: return split_off_batches(node, a);
    case OP_CONV_TRANSPOSE_2D: a->step[1] = a->step[0]; return true;
    case OP_COL2IM_1D: a->weights.extent[0] = words[1] > 0 ? a->image.extent[AXIS_CHANNEL] / words[1] : 0; return true;
    case OP_POOL_1D:
    case OP_POOL_2D:
        for (u32 d = 0; d < s->form.swept_axes; d++) a->weights.extent[d] = (u32)words[1 + d];
        if (words[0] == POOL_MAXIMUM) s->form.kind = PATCH_MAXIMUM;
        return words[0] == POOL_MAXIMUM || words[0] == POOL_MEAN;
    default: return true;
    }
}

static i32 sweep_word(const Node *node, const Form *form, i32 first, u32 axis, i32 otherwise) {
    return first == NO_WORD || axis >= form->swept_axes ? otherwise : node->parameters[first + axis];
}

static bool read_sweep(const Node *node, Sweep *s) {
    s->form = node->op == OP_IM2COL && !node->parameters[6] ? IM2COL_1D : FORMS[node->op];
    const Form *form = &s->form;
    const bool weights_lead = form->weights && node->op != OP_SSM_CONV;
    s->image = &node->sources[weights_lead], s->weights = &node->sources[!weights_lead];
    PatchArgs *a = &s->args;
    *a = (PatchArgs){};
    for (u32 d = 0; d < 3; d++) {
        a->step[d] = sweep_word(node, form, form->step, d, 1);
        a->pad[d] = sweep_word(node, form, form->pad, d, 0);
        a->dilation[d] = sweep_word(node, form, form->dilation, d, 1);
    }
    // An unfolding takes only the shape of its weights.
    View weights = *s->weights;
    if (form->kind == PATCH_UNFOLD) weights.format = FORMAT_F32;
    return name_axes(s->image, form->image, &a->image) && name_axes(&weights, form->weights, &a->weights) &&
           name_axes(&node->result, form->result, &a->result) && read_particulars(node, s);
}

static bool has_expected_positions(const Sweep *s, int d) {
    const PatchArgs *a = &s->args;
    const i64 image = a->image.extent[d], size = (i32)a->weights.extent[d], step = a->step[d], pad = a->pad[d];
    const i64 span = a->dilation[d] * (size - 1) + 1;
    if (size < 1 || step < 1 || pad < 0 || a->dilation[d] < 1 || image * step + span + 2 * pad > INT32_MAX)
        return false;
    return a->result.extent[d] ==
           (s->form.transposed ? (image - 1) * step + span - 2 * pad : (image + 2 * pad - span) / step + 1);
}

static bool has_expected_channels(const Sweep *s) {
    const u32 *weights = s->args.weights.extent;
    const u64 in = s->args.image.extent[AXIS_CHANNEL], out = s->args.result.extent[AXIS_CHANNEL];
    const u64 size = (u64)weights[0] * weights[1] * weights[2];
    if (size * in > INT32_MAX) return false;
    switch (s->form.kind) {
    case PATCH_UNFOLD: return out == in * size;
    case PATCH_FOLD: return in == out * size;
    case PATCH_CONVOLVE: return in == weights[AXIS_CHANNEL] && out == weights[AXIS_BATCH];
    case PATCH_DEPTHWISE: return out == in && in == weights[AXIS_CHANNEL] && weights[AXIS_BATCH] == 1;
    default: return out == in;
    }
}

static const char *refusal(const Node *node) {
    Sweep s;
    if (!read_sweep(node, &s)) return "it has a type, a mode or a dimension that Kiln does not know";
    bool expected = s.args.result.extent[AXIS_BATCH] == s.args.image.extent[AXIS_BATCH];
    for (int d = 0; d < 3; d++) expected &= has_expected_positions(&s, d);
    if (!expected || !has_expected_channels(&s)) return "its result has an unexpected shape";
    if (s.form.kind == PATCH_UNFOLD && !is_contiguous(&node->result)) return "its result is not contiguous";
    return view_elements(&node->result) > UINT32_MAX - THREADS ? "it has 2^32 results or more" : nullptr;
}

static bool is_short_convolution(const Node *node) {
    const View *weights = &node->sources[1];
    return node->op == OP_SSM_CONV && node->sources[0].format == FORMAT_F32 && weights->format == FORMAT_F32 &&
           weights->extent[0] > 1 && weights->extent[0] <= MOST_TAPS;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    if (fusion->form == FORM_CARRIED || is_short_convolution(node)) return emit_carried_convolution(b, fusion);
    Sweep s;
    if (!read_sweep(node, &s)) return false;
    PatchArgs *a = &s.args;
    const bool convolves = s.form.kind == PATCH_CONVOLVE, weighs = convolves || s.form.kind == PATCH_DEPTHWISE;
    const bool unfolds = s.form.kind == PATCH_UNFOLD;
    const u64 channels = a->result.extent[AXIS_CHANNEL], results = view_elements(&node->result);

    start_launch(b, convolves ? "convolve" : unfolds ? "unfold" : "patches");
    a->image.at = address_of(b, s.image), a->result.at = address_of(b, &node->result);
    a->weights.at = weighs ? address_of(b, s.weights) : 0;
    a->count = (u32)(convolves || unfolds ? results / channels : results);
    constant(b, "AXES", strchr(s.form.image, 'd') ? 3 : strchr(s.form.image, 'h') ? 2 : 1);
    constant(b, "TRANSPOSED", s.form.transposed);
    constant(b, "IMAGE_FORMAT", s.image->format);
    constant(b, "WEIGHT_FORMAT", weighs ? s.weights->format : FORMAT_NONE);
    constant(b, "RESULT_FORMAT", node->result.format);
    Grid grid = {.groups = divide_up(results, THREADS), .threads = THREADS};
    if (convolves || unfolds) {
        constant(b, "TILE", TILE);
        grid.groups = divide_up(a->count, TILE) * divide_up(channels, TILE);
    }
    if (unfolds) {
        constant(b, "PATCH_WIDTH", a->weights.extent[AXIS_WIDTH]);
        constant(b, "PATCH_HEIGHT", a->weights.extent[AXIS_HEIGHT]);
        constant(b, "PATCH_DEPTH", a->weights.extent[AXIS_DEPTH]);
        constant(b, "HALF_PAIRS",
                 node->result.format == FORMAT_F16 && rows_aligned(&node->result, 4) && channels % 2 == 0);
        grid.shared_bytes = sizeof(float) * TILE * (TILE + 1) + sizeof(Share[2][TILE]);
    } else if (convolves) {
        constant(b, "TILE_DEPTH", TILE_DEPTH);
        grid.shared_bytes = 2 * sizeof(float) * TILE_DEPTH * (TILE + 1);
    } else {
        const u32 *size = a->weights.extent, height = a->result.extent[AXIS_HEIGHT];
        const bool unrolled = !b->adapter->is_cpu && larger(size[AXIS_WIDTH], size[AXIS_HEIGHT]) <= LARGEST_UNROLLED;
        const u64 run =
            s.form.swept_axes == 2 && height >= LONG_RUN && grid.groups >= 16 * (u64)b->adapter->units ? LONG_RUN : 1;
        a->count = (u32)(results / height * divide_up(height, run));
        grid.groups = divide_up(a->count, THREADS), grid.registers = 64;
        constant(b, "RUN", run);
        constant(b, "SLIDES", unrolled && run > 1 && a->step[AXIS_HEIGHT] == 1 && a->dilation[AXIS_HEIGHT] == 1);
        constant(b, "PATCH_WIDTH", unrolled ? size[AXIS_WIDTH] : 0);
        constant(b, "PATCH_HEIGHT", unrolled ? size[AXIS_HEIGHT] : 0);
        constant(b, "KIND", s.form.kind);
        constant(b, "CHANNELS_FIRST", a->result.stride[AXIS_CHANNEL] <= a->result.stride[AXIS_WIDTH]);
    }
    return submit_launch(b, grid, a, sizeof *a);
}

const Family patch_family = {refusal, emit};
