// Graphs that look alike from one step to the next, yet must not get the previous step's answer.
#include "cases.h"

#include <math.h>

enum { WIDTH = 256, HEAD = 64, HEADS = WIDTH / HEAD };

static Tensor *tokens(Graph *g, int64_t count) { return input(g, F32, DIMS(WIDTH, count)); }

static void scalars(Graph *g) {
    float k = (float)g->step;
    Tensor *n = ggml_rms_norm(g->ctx, tokens(g, 1), 1e-5F + 0.2F * k);
    Tensor *y = ggml_mul_mat(g->ctx, matrix(g, F32, WIDTH, WIDTH), ggml_mul(g->ctx, n, gain(g, WIDTH)));
    y = ggml_clamp(g->ctx, ggml_scale_bias(g->ctx, y, 1 + k, 0.1F * k), -1 - k, 2 + k);
    expect(g, ggml_soft_max_ext(g->ctx, y, nullptr, 1 / (1 + k), 0));
}

static void rope_parameters(Graph *g) {
    static const struct {
        int rotated, mode;
        float base, scale, yarn;
    } steps[] = {
        {64, GGML_ROPE_TYPE_NORMAL, 1e4F, 1, 0},    {64, GGML_ROPE_TYPE_NORMAL, 1e6F, 1, 0},
        {64, GGML_ROPE_TYPE_NORMAL, 1e6F, 0.5F, 0}, {64, GGML_ROPE_TYPE_NORMAL, 1e6F, 0.5F, 1},
        {32, GGML_ROPE_TYPE_NORMAL, 1e6F, 0.5F, 1}, {32, GGML_ROPE_TYPE_NEOX, 1e6F, 0.5F, 1},
    };
    Tensor *y = ggml_mul_mat(g->ctx, matrix(g, F32, WIDTH, WIDTH), tokens(g, 1));
    Tensor *position = within(g, input(g, I32, DIMS(1)), 100, 500);
    int i = g->step;
    expect(g, ggml_rope_ext(g->ctx, ggml_reshape_3d(g->ctx, y, HEAD, HEADS, 1), position, nullptr, steps[i].rotated,
                            steps[i].mode, 4096, steps[i].base, steps[i].scale, steps[i].yarn, 1, 32, 1));
}

static void attention_parameters(Graph *g) {
    Tensor *cache = kept(g, STATE, F16, DIMS(HEAD, 256, HEADS), -1, 1);
    Tensor *q = within(g, input(g, F32, DIMS(HEAD, 1, HEADS)), -4, 4);
    Tensor *mask = within(g, input(g, F16, DIMS(256)), -4, 0);
    // Several nodes in flight at once, each with its own scale.
    for (int i = 0; i < 8; i++) {
        float scale = 0.05F + 0.02F * (float)((i + g->step) % 8);
        expect(g,
               ggml_flash_attn_ext(g->ctx, q, cache, cache, mask, scale, g->step == 2 ? 8 : 0, g->step == 3 ? 1 : 0));
    }
}

// These ops differ only in a parameter word.
static void activation(Graph *g) {
    Tensor *y = ggml_unary(g->ctx, tokens(g, 3), g->step % 2 ? GGML_UNARY_OP_RELU : GGML_UNARY_OP_SILU);
    expect(g, ggml_glu(g->ctx, y, GGML_GLU_OP_SWIGLU, g->step / 2 % 2));
}

static void token_count(Graph *g) {
    static const int counts[] = {40, 33, 63, 64, 65, 5, 7, 6, 40};
    Tensor *x = tokens(g, counts[g->step]);
    Tensor *n = ggml_mul(g->ctx, ggml_rms_norm(g->ctx, x, 1e-5F), gain(g, WIDTH));
    expect(g, ggml_add(g->ctx, ggml_mul_mat(g->ctx, matrix(g, Q8_0, WIDTH, WIDTH), n), x));
}

// The same shape in turn at another address, in another buffer and layout, and in another format.
static void weight(Graph *g) {
    Tensor *weights[4];
    weights[0] = matrix(g, Q8_0, WIDTH, 48);
    weights[1] = matrix(g, Q8_0, WIDTH, 48);
    weights[2] = kept(g, STATE, Q8_0, DIMS(WIDTH, 48), -1, 1);
    weights[3] = matrix(g, Q4_0, WIDTH, 48);
    expect(g, ggml_mul_mat(g->ctx, weights[g->step % 4], tokens(g, 1)));
}

// Only the edges change.
static void wiring(Graph *g) {
    Tensor *a = ggml_tanh(g->ctx, tokens(g, 3));
    Tensor *b = ggml_tanh(g->ctx, tokens(g, 3));
    schedule(g, a);
    schedule(g, b);
    expect(g, g->step % 2 ? ggml_sub(g->ctx, a, b) : ggml_sub(g->ctx, b, a));
}

// Only a flag changes.
static void output_flag(Graph *g) {
    Tensor *y = ggml_mul_mat(g->ctx, matrix(g, F32, WIDTH, WIDTH), tokens(g, 1));
    expect(g, ggml_silu(g->ctx, ggml_add(g->ctx, y, bias(g, WIDTH))));
    if (g->step % 2) {
        expect(g, y);
    }
}

// Offsets and strides change, and with them the alignment.
static void view_offset(Graph *g) {
    static const size_t offsets[] = {0, 64, 1, 2, 256, 3};
    Tensor *whole = kept(g, STATE, F32, DIMS(WIDTH, 8), -1, 1);
    size_t offset = offsets[g->step] * sizeof(float);
    Tensor *x = ggml_view_2d(g->ctx, whole, WIDTH, 3, whole->nb[1] + offset, offset);
    expect(g, ggml_mul_mat(g->ctx, matrix(g, F32, WIDTH, WIDTH), x));
    expect(g, ggml_add(g->ctx, x, tokens(g, 3)));
}

// A write falls between two products of one view: at first beside what they read, later on top of it.
static void overlap(Graph *g) {
    Tensor *rows = kept(g, STATE, F32, DIMS(WIDTH, 4), -1, 1);
    Tensor *read = ggml_view_1d(g->ctx, rows, WIDTH, 0);
    Tensor *written = ggml_view_1d(g->ctx, rows, WIDTH, (size_t)(3 - g->step % 4) * rows->nb[1] / 2);
    expect(g, ggml_mul_mat(g->ctx, matrix(g, F32, WIDTH, WIDTH), read));
    expect(g, ggml_cpy(g->ctx, ggml_tanh(g->ctx, tokens(g, 1)), written));
    expect(g, ggml_mul_mat(g->ctx, matrix(g, F32, WIDTH, WIDTH), read));
}

static Tensor *append_to_cache(Graph *g, Tensor *x, int64_t past) {
    Tensor *cache = kept(g, STATE, F16, DIMS(WIDTH, 80), -1, 1);
    Tensor *y = ggml_scale(g->ctx, ggml_mul_mat(g->ctx, matrix(g, F16, WIDTH, WIDTH), x), 2);
    expect(g, ggml_cpy(g->ctx, y, ggml_view_1d(g->ctx, cache, WIDTH, past * cache->nb[1])));
    return ggml_view_3d(g->ctx, cache, HEAD, past + 1, HEADS, cache->nb[1], ggml_row_size(F16, HEAD), 0);
}

// whisper.cpp's decoder: each token is written at the next offset, and the keys grow by one.
static void growing_cache(Graph *g) {
    int64_t past = g->step < 5 ? g->step : 56 + g->step;
    Tensor *x = tokens(g, 1);
    Tensor *k = append_to_cache(g, x, past);
    Tensor *v = append_to_cache(g, x, past);
    Tensor *q = ggml_permute(g->ctx, ggml_reshape_3d(g->ctx, x, HEAD, HEADS, 1), 0, 2, 1, 3);
    expect(g, ggml_flash_attn_ext(g->ctx, q, k, v, nullptr, 1 / sqrtf(HEAD), 0, 0));
}

typedef struct Change {
    const char *name;
    void (*build)(Graph *g);
    int steps;
    double limit;
} Change;

static void build_change(Graph *g, const void *params) { ((const Change *)params)->build(g); }

void add_plan_cache_cases() {
    const Change changes[] = {
        {"scalars", scalars, 4, 10 * F32_LIMIT},
        {"rope-parameters", rope_parameters, 6, COARSE_LIMIT},
        {"attention-parameters", attention_parameters, 5, ATTENTION_LIMIT},
        {"activation", activation, 5, F32_LIMIT},
        {"token-count", token_count, 9, product_limit(Q8_0)},
        {"weight", weight, 6, product_limit(Q8_0)},
        {"wiring", wiring, 3, F32_LIMIT},
        {"output-flag", output_flag, 3, F32_LIMIT},
        {"view-offset", view_offset, 6, F32_LIMIT},
        {"overlap", overlap, 5, F32_LIMIT},
        {"growing-cache", growing_cache, 11, ATTENTION_LIMIT},
    };
    FOR_EACH(Change, row, changes) {
        add_case((Case){.build = build_change, PARAMS(*row), row->limit, ALIASED, row->steps}, "fusion/plan-cache/%s",
                 row->name);
    }
}
