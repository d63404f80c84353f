// Hosts give old ops new meanings through words and sources that used to be empty. Accepting one computes nonsense.
#include "cases.h"

static Tensor *rows(Graph *g) { return input(g, F32, DIMS(64, 4, 2)); }

static Tensor *add(Graph *g) { return ggml_add(g->ctx, rows(g), rows(g)); }

static Tensor *silu(Graph *g) { return ggml_silu(g->ctx, rows(g)); }

static Tensor *norm(Graph *g) { return ggml_rms_norm(g->ctx, rows(g), 1e-5F); }

static Tensor *softmax(Graph *g) { return ggml_soft_max(g->ctx, rows(g)); }

static Tensor *rope(Graph *g) {
    return ggml_rope(g->ctx, rows(g), indices(g, I32, DIMS(2), 9), 64, GGML_ROPE_TYPE_NORMAL);
}

static Tensor *product(Graph *g) { return ggml_mul_mat(g->ctx, matrix(g, Q8_0, 64, 16), rows(g)); }

static Tensor *attention(Graph *g) {
    Tensor *cache = input(g, F16, DIMS(64, 256, 2));
    return ggml_flash_attn_ext(g->ctx, rows(g), cache, cache, nullptr, 0.125F, 0, 0);
}

static Tensor *pad(Graph *g) { return ggml_pad(g->ctx, rows(g), 1, 2, 0, 0); }

static Tensor *resize(Graph *g) { return ggml_upscale(g->ctx, rows(g), 2, GGML_SCALE_MODE_NEAREST); }

static Tensor *pool(Graph *g) { return ggml_pool_2d(g->ctx, rows(g), GGML_OP_POOL_MAX, 2, 2, 2, 2, 0, 0); }

static Tensor *scan(Graph *g) {
    Tensor *keys = input(g, F32, DIMS(16, 1, 2));
    return ggml_ssm_scan(g->ctx, input(g, F32, DIMS(16, 64, 4)), rows(g), input(g, F32, DIMS(4, 2)),
                         input(g, F32, DIMS(1, 4)), keys, keys, indices(g, I32, DIMS(1), 1));
}

// Its meaning is a function in the host, which no device can run.
static Tensor *custom(Graph *g) { return ggml_map_custom1(g->ctx, rows(g), nullptr, 1, nullptr); }

typedef struct Oddity {
    const char *name;
    Tensor *(*node)(Graph *g);
    int word, value;
    int source;
} Oddity;

static const Oddity oddities[] = {
    {"unknown-op", custom},
    {"add/unknown-word", add, 0, 1},
    {"unary/unknown-word", silu, 9, 1},
    {"rms_norm/unknown-word", norm, 1, 1},
    {"soft_max/unknown-word", softmax, 2, 1},
    {"rope/unknown-mode", rope, 2, 1 << 12},
    {"rope/sections-without-a-mode", rope, 11, 8},
    {"pad/unknown-mode", pad, 8, 2},
    {"upscale/unknown-mode", resize, 0, 1 << 10},
    {"pool_2d/unknown-mode", pool, 0, 2},
    {"pool_2d/unexpected-shape", pool, 3, 1},
    {"ssm_scan/unexpected-shape", scan, 0, 2},
    {"product/unknown-word", product, 9, 1},
    {"product/finer-input-than-8-bits", product, 3, 20},
    {"rope/offset-past-the-head", rope, 15, 2},
    {"attention/unknown-word", attention, 9, 1},
    {"add/unknown-source", add, .source = 2},
    {"product/unknown-source", product, .source = 2},
    {"attention/unknown-source", attention, .source = 8},
};

static void build_plain(Graph *g, const void *params) { expect(g, ((const Oddity *)params)->node(g)); }

static void build_odd(Graph *g, const void *params) {
    const Oddity *p = params;
    Tensor *extra = p->source ? input(g, F32, DIMS(1)) : nullptr;
    Tensor *node = p->node(g);
    if (extra) {
        node->src[p->source] = extra;
    }
    if (p->value) {
        node->op_params[p->word] = p->value;
    }
    expect(g, node);
}

void add_declined_cases() {
    FOR_EACH(Oddity, row, oddities) {
        add_case((Case){.build = build_odd, PARAMS(*row), .flags = DECLINED | KILN_ONLY}, "op/declined/%s", row->name);
        // Without the oddity the node must run, or the refusal proves nothing.
        if (row->value) {
            add_case((Case){.build = build_plain, PARAMS(*row), product_limit(Q8_0)}, "op/declined/%s/control",
                     row->name);
        }
    }
}
