// Results that Hopper writes as halves for the next product, at magnitudes that no half holds.
#include "cases.h"

enum { WIDTH = 256, HIDDEN = 1064, HEAD = 64, HEADS = 16 };

typedef struct FeedForward {
    const char *name;
    enum ggml_unary_op activation;
    float input, weight, bias; // The largest of each.
    int tokens;
    unsigned flags;
} FeedForward;

// The norm makes a small column count as much as a large one.
static void expect_projection(Graph *g, Tensor *x) {
    expect(g, ggml_rms_norm(g->ctx, project(g, F16, x, WIDTH), 0));
    end_with_filler(g);
}

static void feed_forward(Graph *g, const void *params) {
    const FeedForward *p = params;
    Tensor *sizes = ggml_exp(g->ctx, within(g, input(g, F32, DIMS(1, p->tokens)), -14, 0));
    Tensor *x = ggml_mul(g->ctx, within(g, input(g, F32, DIMS(WIDTH, p->tokens)), -p->input, p->input), sizes);
    Tensor *y = ggml_mul_mat(g->ctx, kept(g, WEIGHT, F16, DIMS(WIDTH, HIDDEN), -p->weight, p->weight), x);
    if (p->bias > 0) {
        y = ggml_add(g->ctx, y, kept(g, WEIGHT, F32, DIMS(HIDDEN), -p->bias, p->bias));
    }
    expect_projection(g, ggml_unary(g->ctx, y, p->activation));
}

// Every term has the same sign and size, so the results reach their bound.
static void largest_sums(Graph *g, const void *) {
    Tensor *x = within(g, input(g, F32, DIMS(WIDTH, 200)), 1.999F, 1.9999F);
    Tensor *y = ggml_mul_mat(g->ctx, kept(g, WEIGHT, F16, DIMS(WIDTH, HIDDEN), 0.999F, 1), x);
    expect_projection(g, ggml_relu(g->ctx, y));
}

static void attention(Graph *g, const void *params) {
    const float largest = *(const float *)params;
    Tensor *q = within(g, input(g, F32, DIMS(HEAD, 300, HEADS)), -4, 4);
    Tensor *k = input(g, F16, DIMS(HEAD, 300, HEADS));
    Tensor *v = within(g, input(g, F16, DIMS(HEAD, 300, HEADS)), -largest, largest);
    Tensor *mixed = ggml_flash_attn_ext(g->ctx, q, k, v, nullptr, 0.5F, 0, 0);
    expect_projection(g, ggml_reshape_2d(g->ctx, mixed, (int64_t)HEAD * HEADS, 300));
}

void add_handover_cases() {
    static const FeedForward rows[] = {
        {"gelu", GGML_UNARY_OP_GELU, 1, 0.1F, 1, 1500, LARGE},
        {"large-inputs", GGML_UNARY_OP_SILU, 1e5F, 1, 1, 333, SAMPLE},
        {"small-inputs", GGML_UNARY_OP_SILU, 1e-9F, 1, 0, 333, LARGE},
        {"large-weights", GGML_UNARY_OP_RELU, 1e5F, 6e4F, 0, 129, LARGE},
        {"small-weights", GGML_UNARY_OP_RELU, 1, 1e-6F, 0, 129, LARGE},
        {"large-bias", GGML_UNARY_OP_GELU_ERF, 1e-9F, 1, 1e7F, 200, LARGE},
    };
    const double limit = 2 * product_limit(F16);
    FOR_EACH(FeedForward, row, rows) {
        add_case((Case){.build = feed_forward, PARAMS(*row), limit, ALIASED | KILN_ONLY | row->flags},
                 "fusion/handover/%s", row->name);
    }
    add_case((Case){.build = largest_sums, .limit = limit, .flags = ALIASED | LARGE}, "fusion/handover/largest-sums");
    static const float values[] = {1e-2F, 65504};
    FOR_EACH(float, row, values) {
        add_case((Case){.build = attention, PARAMS(*row), ATTENTION_LIMIT, ALIASED | KILN_ONLY | LARGE},
                 "fusion/handover/attention-%g", *row);
    }
}
