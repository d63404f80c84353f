// Ops over whole rows: norms, softmax and rope.
#include "cases.h"

#include <math.h>

typedef struct Norm {
    const char *name;
    int64_t ne[4];
    float eps;
    Layout layout;
    float amplitude, mean;
    bool in_place;
    unsigned flags;
    bool rising, gained, centred;
} Norm;

static const Norm norms[] = {
    {"1", {1, 33}, 1e-5F},
    {"9", {9, 5, 3, 2}, 1e-5F},
    {"576", {576, 7}, 1e-5F, .flags = SAMPLE},
    {"4096", {4096}, 0},
    {"40000", {40000, 2}, 1e-6F},
    {"rising-pieces", {20001, 3}, 1e-5F, .in_place = true, .flags = SAMPLE, .rising = true},
    {"gained-pieces", {16385, 2, 2}, 1e-5F, PADDED, .gained = true},
    {"70000-rows", {8, 70000}, 1e-5F},
    {"many-rows", {1500, 1100}, 1e-5F, .flags = LARGE, .gained = true},
    {"large-eps", {128, 5}, 0.3F},
    {"padded", {131, 5, 3, 2}, 1e-5F, PADDED},
    {"permuted", {128, 5, 3, 2}, 1e-5F, PERMUTED},
    {"in-place", {1025, 3}, 1e-5F, .in_place = true},
    {"huge-values", {576, 3}, 1e-5F, .amplitude = 1e12F},
    // The mean of the squares less the square of the mean cancels here.
    {"far-from-zero", {576, 3}, 1e-5F, .mean = 300},
};

static void build_norm(Graph *g, const void *params) {
    const Norm *p = params;
    float amplitude = p->amplitude > 0 ? p->amplitude : 1;
    Tensor *x = within(g, operand(g, F32, p->ne, p->layout), p->mean - amplitude, p->mean + amplitude);
    for (int64_t i = 0; p->rising && i < ggml_nelements(x); i++) {
        set_element(x, i, (float)(i % 30000) / 1000);
    }
    Tensor *y = p->centred ? (p->in_place ? ggml_norm_inplace : ggml_norm)(g->ctx, x, p->eps)
                           : (p->in_place ? ggml_rms_norm_inplace : ggml_rms_norm)(g->ctx, x, p->eps);
    expect(g, p->gained ? ggml_mul(g->ctx, y, gain(g, p->ne[0])) : y);
    if (p->gained) {
        end_with_filler(g);
    }
}

typedef struct Softmax {
    const char *name;
    int64_t ne[4];
    float scale;
    int64_t mask[4];
    Type mask_type;
    float max_bias;
    bool sinks;
    bool in_place;
    unsigned flags;
    int hidden; // keys at the start of each row
} Softmax;

static const Softmax softmaxes[] = {
    {"1", {1, 9}, 1},
    {"9", {9, 5, 3, 2}, 1},
    {"1025", {1025, 3}, 0.7F},
    {"40000", {40000, 2}, 1},
    {"70000-rows", {4, 70000}, 1},
    {"many-rows", {500, 100, 11}, 1, {500, 100}, F32, .flags = LARGE},
    {"steep", {257, 5}, 50},
    {"negative-scale", {257, 5}, -50},
    {"f32-mask", {256, 7, 9}, 0.125F, {256, 7}, F32, .flags = SAMPLE},
    {"f16-mask", {113, 7, 4}, 0.125F, {113, 7}, F16},
    {"taller-mask", {113, 7, 4}, 1, {113, 64}, F16},
    {"broadcast-mask", {33, 5, 6, 4}, 1, {33, 5, 2, 2}, F32},
    {"long-mask", {40000, 2, 2}, 1, {40000, 2}, F16},
    {"hidden-pieces", {20001, 2}, 9, {20001, 2}, F32, .hidden = 9000},
    {"sinks-in-pieces", {20001, 1, 3}, 0.1F, {20001}, F16, .max_bias = 8, .sinks = true, .hidden = 19900},
    {"alibi-f32", {113, 3, 12}, 1, {113, 3}, F32, .max_bias = 8},
    {"alibi-f16", {113, 3, 8, 2}, 1, {113, 3}, F16, .max_bias = 8},
    {"sinks", {33, 3, 8, 2}, 1, .sinks = true},
    {"sinks-and-mask", {1025, 3, 8}, 0.5F, {1025, 3}, F16, .sinks = true},
    {"in-place", {5000, 3, 2}, 1, {5000, 3}, F32, .in_place = true},
};

// Hides a third of the keys, but never the last, so that no row is empty.
static Tensor *softmax_mask(Graph *g, const Softmax *p) {
    Tensor *mask = within(g, input(g, p->mask_type, p->mask), -4, 0);
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        if ((i + 1) % mask->ne[0] != 0 && (i % mask->ne[0] < p->hidden || random_below(&g->random, 3) == 0)) {
            set_element(mask, i, -INFINITY);
        }
    }
    return mask;
}

static void build_softmax(Graph *g, const void *params) {
    const Softmax *p = params;
    Tensor *x = within(g, input(g, F32, p->ne), -4, 4);
    Tensor *mask = p->mask[0] ? softmax_mask(g, p) : nullptr;
    Tensor *sinks = p->sinks ? within(g, input(g, F32, DIMS(p->ne[2])), 0, 8) : nullptr;
    Tensor *y = (p->in_place ? ggml_soft_max_ext_inplace : ggml_soft_max_ext)(g->ctx, x, mask, p->scale, p->max_bias);
    ggml_soft_max_add_sinks(y, sinks);
    expect(g, y);
}

typedef struct Rope {
    const char *name;
    int64_t ne[4];
    int rotated;
    Type type;
    Layout layout;
    bool factors, yarn, linear, in_place, far;
    unsigned flags;
    int mode;
} Rope;

static const Rope ropes[] = {
    {"one-token", {64, 9, 1}, 64},
    {"prompt", {128, 8, 77}, 128},
    {"batched", {40, 3, 5, 2}, 40},
    {"partial", {80, 3, 5}, 20},
    {"factors", {128, 3, 5}, 128, .factors = true},
    {"linear", {64, 3, 5}, 64, .linear = true},
    {"yarn", {128, 3, 5}, 128, .yarn = true},
    {"yarn-partial-factors", {96, 3, 5}, 64, .factors = true, .yarn = true, .flags = SAMPLE},
    {"padded", {64, 3, 5}, 32, F32, PADDED},
    {"permuted", {64, 3, 5}, 64, F32, PERMUTED},
    {"in-place", {64, 3, 5}, 48, .in_place = true},
    {"f16", {64, 3, 5}, 48, F16},
    {"f16-in-place", {128, 2, 33}, 128, F16, PADDED, .in_place = true},
    {"far-positions", {128, 2, 33}, 128, .far = true},
    {"huge-heads", {8192, 2, 2}, 8000, .in_place = true},
};

static void build_rope(Graph *g, const void *params) {
    const Rope *p = params;
    Tensor *x = operand(g, p->type, p->ne, p->layout);
    Tensor *positions = indices(g, I32, DIMS(p->ne[2]), p->far ? 131072 : 512);
    Tensor *factors = p->factors ? within(g, input(g, F32, DIMS(p->rotated / 2)), 1, 8) : nullptr;
    float frequency_scale = p->yarn || p->linear ? 0.25F : 1;
    expect(g, (p->in_place ? ggml_rope_ext_inplace : ggml_rope_ext)(g->ctx, x, positions, factors, p->rotated, p->mode,
                                                                    4096, p->far ? 5e5F : 1e4F, frequency_scale,
                                                                    p->yarn ? 0.75F : 0, p->yarn ? 1.2F : 1, 32, 1));
}

typedef struct SectionedRope {
    const char *name;
    int mode, size, rotated, sections[4];
} SectionedRope;

static const SectionedRope sectioned_ropes[] = {
    {"in-order", GGML_ROPE_TYPE_MROPE, 128, 96, {7, 12, 12, 3}},
    {"interleaved", GGML_ROPE_TYPE_IMROPE, 256, 64, {11, 11, 7, 3}},
    {"vision", GGML_ROPE_TYPE_VISION, 80, 40, {20, 20}},
};

static void build_sectioned_rope(Graph *g, const void *params) {
    SectionedRope p = *(const SectionedRope *)params;
    Tensor *x = input(g, F32, DIMS(p.size, 3, 5));
    Tensor *positions = indices(g, I32, DIMS(4 * x->ne[2]), 512);
    expect(g,
           ggml_rope_multi(g->ctx, x, positions, nullptr, p.rotated, p.sections, p.mode, 4096, 1e4F, 1, 0, 1, 32, 1));
}

void add_row_cases() {
    for (int second = 0; second < 2; second++) {
        FOR_EACH(Norm, shape, norms) {
            Norm row = *shape;
            row.centred = second;
            double limit = row.mean != 0 && row.centred ? 1e-7 : F32_LIMIT; // The mean itself is rounded to F32.
            add_case((Case){.build = build_norm, PARAMS(row), limit, row.flags}, "op/%s/%s",
                     second ? "norm" : "rms_norm", row.name);
        }
        FOR_EACH(Rope, shape, ropes) {
            Rope row = *shape;
            row.mode = second ? GGML_ROPE_TYPE_NEOX : GGML_ROPE_TYPE_NORMAL;
            double limit = row.far ? 1e-4 : COARSE_LIMIT; // F32 holds an angle of 1e5 only to about 0.01.
            add_case((Case){.build = build_rope, PARAMS(row), limit, row.flags}, "op/rope/%s/%s",
                     second ? "neox" : "normal", row.name);
        }
    }
    FOR_EACH(SectionedRope, row, sectioned_ropes) {
        add_case((Case){.build = build_sectioned_rope, PARAMS(*row), COARSE_LIMIT}, "op/rope/sections/%s", row->name);
    }
    FOR_EACH(Softmax, row, softmaxes) {
        // The rounding error of an exponent grows with its size.
        add_case((Case){.build = build_softmax, PARAMS(*row), 10 * F32_LIMIT, row->flags}, "op/soft_max/%s", row->name);
    }
}
