// Ops that sweep a patch over an image: unfolding, pooling and convolutions.
#include "cases.h"

typedef struct Sweep Sweep;
struct Sweep {
    const char *name;
    Tensor *(*node)(struct ggml_context *ctx, Tensor *w, Tensor *x, const Sweep *p);
    int64_t weights[4], image[4];
    int step[3], pad[3], dilation[3];
    Type type; // Of the weights, or of an unfolding's result.
    Layout layout;
    unsigned flags;
};

#define TWO_AXES(p) (p)->step[0], (p)->step[1], (p)->pad[0], (p)->pad[1], (p)->dilation[0], (p)->dilation[1]
#define THREE(words) (words)[0], (words)[1], (words)[2]
#define THREE_AXES(p) THREE((p)->step), THREE((p)->pad), THREE((p)->dilation)
#define NODE(name, call)                                                                                               \
    static Tensor *name(struct ggml_context *ctx, Tensor *w, Tensor *x, const Sweep *p) {                              \
        (void)w, (void)p;                                                                                              \
        return call;                                                                                                   \
    }

enum { CHANNELS_3D = 3 };

NODE(unfold, ggml_im2col(ctx, w, x, TWO_AXES(p), p->step[1] != 0, p->type))
NODE(unfold_3d, ggml_im2col_3d(ctx, w, x, CHANNELS_3D, THREE_AXES(p), p->type))
NODE(mean_1d, ggml_pool_1d(ctx, x, GGML_OP_POOL_AVG, (int)w->ne[0], p->step[0], p->pad[0]))
NODE(mean_2d, ggml_pool_2d(ctx, x, GGML_OP_POOL_AVG, (int)w->ne[0], (int)w->ne[1], p->step[0], p->step[1], 1, 0))
NODE(maximum_2d, ggml_pool_2d(ctx, x, GGML_OP_POOL_MAX, (int)w->ne[0], (int)w->ne[1], p->step[0], p->step[1], 0, 1))
NODE(ssm_conv, ggml_ssm_conv(ctx, x, w))
NODE(depthwise, ggml_conv_2d_dw_direct(ctx, w, x, TWO_AXES(p)))
NODE(conv_2d, ggml_conv_2d_direct(ctx, w, x, TWO_AXES(p)))
NODE(conv_3d, ggml_conv_3d_direct(ctx, w, x, THREE_AXES(p), CHANNELS_3D, (int)x->ne[3] / CHANNELS_3D,
                                  (int)w->ne[3] / CHANNELS_3D))
NODE(transposed_1d, ggml_conv_transpose_1d(ctx, w, x, p->step[0], 0, 1))
NODE(transposed_2d, ggml_conv_transpose_2d_p0(ctx, w, x, p->step[0]))

static const Sweep sweeps[] = {
    {"im2col/1d", unfold, {3, 80, 4}, {300, 80, 2}, {2}, {1}, {1}, F16, PADDED, SAMPLE},
    {"im2col/70000-long", unfold, {3, 2}, {70000, 2}, {1}, {2}, {2}, F16},
    {"im2col/2d", unfold, {3, 2, 5, 2}, {17, 11, 5, 2}, {2, 1}, {1, 3}, {1, 2}},
    {"im2col/odd-channels", unfold, {3, 3, 9, 2}, {17, 11, 9, 2}, {1, 1}, {1, 1}, {1, 1}, F16},
    {"im2col_3d", unfold_3d, {3, 2, 2, 6}, {9, 7, 6, 6}, {2, 1, 2}, {1, 0, 2}, {1, 2, 1}, F32, PADDED},
    {"pool_1d", mean_1d, {4}, {33, 5, 3, 2}, {3}, {2}},
    {"pool_2d/mean", mean_2d, {3, 2}, {19, 10, 3, 2}, {2, 1}},
    {"pool_2d/maximum", maximum_2d, {2, 3}, {19, 10, 3, 2}, {1, 2}},
    {"ssm_conv/one-token", ssm_conv, {4, 70000}, {4, 70000, 2}},
    {"ssm_conv/prompt", ssm_conv, {4, 130}, {40, 130, 3}, .flags = SAMPLE},
    {"ssm_conv/turned", ssm_conv, {4, 96}, {150, 96, 3}},
    {"conv_2d_dw", depthwise, {3, 2, 1, 5}, {17, 11, 5, 2}, {2, 1}, {1, 3}, {1, 2}},
    {"conv_2d_dw/large", depthwise, {3, 3, 1, 50}, {130, 61, 50, 2}, {1, 1}, {1, 1}, {1, 1}, .flags = LARGE},
    {"conv_2d_dw/wide-patch", depthwise, {9, 3, 1, 90}, {130, 61, 90, 2}, {2, 1}, {1, 3}, {1, 2}, .flags = LARGE},
    {"pool_2d/large", mean_2d, {3, 2}, {190, 102, 30, 2}, {2, 1}, .flags = LARGE},
    {"pool_2d/large-by-two-rows", maximum_2d, {2, 3}, {190, 102, 60, 2}, {1, 2}, .flags = LARGE},
    {"ssm_conv/nine-taps", ssm_conv, {9, 130}, {40, 130, 3}},
    {"conv_2d", conv_2d, {3, 2, 5, 70}, {17, 11, 5, 2}, {2, 1}, {1, 3}, {1, 2}, .flags = SAMPLE},
    {"conv_3d", conv_3d, {3, 2, 2, 15}, {9, 7, 6, 6}, {2, 1, 2}, {1, 0, 2}, {1, 2, 1}},
    {"conv_transpose_1d", transposed_1d, {5, 7, 9}, {33, 9}, {3}},
    {"conv_transpose_2d", transposed_2d, {3, 2, 7, 9}, {10, 6, 9}, {2}},
};

static void build_sweep(Graph *g, const void *params) {
    const Sweep *p = params;
    Tensor *weights = input(g, p->type, p->weights);
    expect(g, p->node(g->ctx, weights, operand(g, F32, p->image, p->layout), p));
}

void add_patch_cases() {
    FOR_EACH(Sweep, row, sweeps) {
        add_case((Case){.build = build_sweep, PARAMS(*row), F32_LIMIT, row->flags}, "op/patch/%s", row->name);
    }
}
