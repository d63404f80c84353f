// Faults that other backends have shipped and that a graph alone can show: sizes that divide by no tile, values beyond
// F16, launch limits, ignored strides, declined cache writes, and expired arguments. docs/stress.md lists the kinds.
#include "cases.h"

#include "harness/runner.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

typedef struct Sweep {
    const Case *test;
    Spread spread;
} Sweep;

static void run_sweep(const void *params) {
    const Sweep *p = params;
    run_spread_case(p->test, p->spread);
}

static bool matches(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, 0) != 0) {
        patterns++;
    }
    return *patterns;
}

// Every case of a single op, again, with each of its inputs in turn strided in each way.
static void add_sweeps() {
    static const char *const swept[] = {"op/*", "product/*/batched/*", "attention/*-t7-*", nullptr};
    static const char *const quick[] = {"op/add/tiled", "op/soft_max/f16-mask", "op/set_rows/f16/broadcast*", nullptr};
    static const char *const names[] = {
        [SPREAD_PADDED] = "padded", [SPREAD_REVERSED] = "reversed", [SPREAD_GAPPED] = "gapped", [SPREAD_FAR] = "far"};
    size_t count = 0;
    const Case *cases = all_cases(&count);
    for (const Case *test = cases; test < cases + count; test++) {
        if (!test->build || test->flags & (LARGE | DECLINED | ALIASED) || !matches(test->name, swept)) {
            continue;
        }
        for (Spread spread = SPREAD_PADDED; spread <= SPREAD_FAR; spread++) {
            Sweep row = {test, spread};
            unsigned flags = KILN_ONLY | (matches(test->name, quick) && spread != SPREAD_FAR ? 0 : LARGE);
            add_case((Case){.run = run_sweep, PARAMS(row), .flags = flags}, "field/%s/%s/%s",
                     spread == SPREAD_FAR ? "4-huge" : "5-strides", names[spread], test->name);
        }
    }
}

static void build_chained_views(Graph *g, const void *) {
    Tensor *whole = input(g, F32, DIMS(2048, 6, 5)), *sum = nullptr;
    for (int64_t i = 0; i < whole->ne[1]; i++) {
        Tensor *view = ggml_view_2d(g->ctx, whole, 2048, 5, whole->nb[2], i * whole->nb[1]);
        sum = sum ? ggml_add(g->ctx, sum, view) : view;
    }
    expect(g, sum);
}

static Tensor *norms(struct ggml_context *ctx, Tensor *x) {
    return ggml_concat(ctx, ggml_rms_norm(ctx, x, 0.1F), ggml_l2_norm(ctx, x, 0.1F), 0);
}
static Tensor *layer_norm(struct ggml_context *ctx, Tensor *x) { return ggml_norm(ctx, x, 0.1F); }
static Tensor *square(struct ggml_context *ctx, Tensor *x) { return ggml_mul(ctx, x, x); }
static Tensor *gate(struct ggml_context *ctx, Tensor *x) { return ggml_swiglu_split(ctx, x, x); }
static Tensor *turned(struct ggml_context *ctx, Tensor *x) { return ggml_cont(ctx, ggml_permute(ctx, x, 1, 2, 3, 0)); }
static Tensor *padded(struct ggml_context *ctx, Tensor *x) { return ggml_pad(ctx, x, 1, 1, 0, 0); }
static Tensor *summed(struct ggml_context *ctx, Tensor *x) { return ggml_repeat(ctx, ggml_sum_rows(ctx, x), x); }
static Tensor *with_first_rows(struct ggml_context *ctx, Tensor *x) {
    return ggml_mul_mat(ctx, ggml_view_4d(ctx, x, x->ne[0], 1, x->ne[2], x->ne[3], x->nb[1], x->nb[2], x->nb[3], 0), x);
}

typedef struct ShapedOp {
    const char *name;
    Tensor *(*apply)(struct ggml_context *ctx, Tensor *x);
    unsigned flags;
} ShapedOp;

// Ops that take any shape. The others have their awkward shapes among their own cases.
static const ShapedOp shaped_ops[] = {
    {"norms", norms},
    {"norm", layer_norm, LARGE},
    {"soft_max", ggml_soft_max, LARGE},
    {"mul", square},
    {"swiglu", gate, LARGE},
    {"cont", turned, LARGE},
    {"pad", padded, LARGE},
    {"sum_rows", summed, LARGE},
    {"mean", ggml_mean, LARGE},
    {"cumsum", ggml_cumsum, LARGE},
    {"mul_mat", with_first_rows, LARGE},
};

static const int64_t odd_shapes[][4] = {{1, 9}, {9, 33}, {33, 1920}, {1920, 33}, {49155, 1}, {9, 49155}};
static const int64_t long_shapes[][4] = {{70000, 2}, {3, 70000}, {3, 2, 70000}, {3, 1, 2, 70000}};

static void apply_to_shape(Graph *g, const ShapedOp *op, const int64_t *ne) {
    expect(g, op->apply(g->ctx, within(g, input(g, F32, ne), 0.1F, 2)));
}
static void build_odd_shape(Graph *g, const void *op) { apply_to_shape(g, op, odd_shapes[g->step]); }
static void build_long_shape(Graph *g, const void *op) { apply_to_shape(g, op, long_shapes[g->step]); }

static const int odd_rows[] = {1, 9, 33, 1920, 49155};

static void build_odd_product(Graph *g, const void *params) {
    Type type = *(const Type *)params;
    Tensor *w = kept(g, STATE, type, DIMS(256, 49155), 0, 1);
    w = ggml_view_2d(g->ctx, w, 256, odd_rows[g->step / 2], w->nb[1], 0);
    // Both operands lean one way, since a few sums could otherwise all cancel by chance. A grid's weights cannot, so
    // the lone sum gets an input that needs no rounding.
    Tensor *x = input(g, F32, DIMS(256, g->step % 2 ? 33 : 1));
    expect(g, ggml_mul_mat(g->ctx, w, within(g, x, g->step ? -0.5F : 1, 1)));
}

static const int range_columns[] = {1, 63, 64, 512};
static const float range_inputs[] = {16, 1e12F, 1e-12F};

// Sums far beyond F16, from inputs within its range, above it and below it.
static void build_range(Graph *g, const void *params) {
    Tensor *w = kept(g, WEIGHT, *(const Type *)params, DIMS(6144, 32), 1, 1);
    float size = range_inputs[g->step / COUNT(range_columns)];
    Tensor *x = input(g, F32, DIMS(6144, range_columns[g->step % COUNT(range_columns)]));
    expect(g, ggml_mul_mat(g->ctx, w, within(g, x, size / 2, size)));
}

static void build_cached_attention(Graph *g, const void *params) {
    enum { HEAD = 64, CELLS = 256, TOKENS = 3 };
    Tensor *caches[2];
    for (int i = 0; i < 2; i++) {
        caches[i] = kept(g, STATE, *(const Type *)params, DIMS(HEAD, CELLS), -1, 1);
        Tensor *rows = input(g, F32, DIMS(HEAD, TOKENS));
        expect(g, ggml_set_rows(g->ctx, caches[i], rows, indices(g, I64, DIMS(TOKENS), CELLS)));
    }
    expect(g,
           ggml_flash_attn_ext(g->ctx, input(g, F32, DIMS(HEAD, TOKENS)), caches[0], caches[1], nullptr, 0.5F, 0, 0));
}

// The first launches are still queued when the last is described.
static void build_queued_scales(Graph *g, const void *keys) {
    Tensor *cache = kept(g, STATE, F16, DIMS(64, *(const int *)keys), -1, 1);
    Tensor *q = within(g, input(g, F32, DIMS(64, 1, 2)), -4, 4);
    for (int i = 0; i < 8; i++) {
        expect(g, ggml_flash_attn_ext(g->ctx, q, cache, cache, nullptr, 0.1F + 0.05F * (float)i, 0, 0));
    }
}

static void put_result_on_gain(Graph *g) {
    Tensor *normed = g->results[0];
    slot_of(g, normed)->device->data = slot_of(g, normed->src[1])->device->data;
}

// A product's work-groups all read the gain, and one of them writes the norm's result, which here takes its place.
static void build_result_on_gain(Graph *g, const void *) {
    Tensor *gain = ggml_cont(g->ctx, input(g, F32, DIMS(256)));
    Tensor *normed = ggml_mul(g->ctx, ggml_rms_norm(g->ctx, input(g, F32, DIMS(256)), 0.1F), gain);
    ggml_set_output(gain); // So that the allocator gives its address to nothing else.
    schedule(g, normed);
    expect(g, project(g, Q8_0, normed, 8192));
    expect(g, normed);
    end_with_filler(g);
    g->prepare = put_result_on_gain;
}

void add_field_shape_cases() {
    add_sweeps();
    add_case((Case){.build = build_chained_views, .limit = F32_LIMIT}, "field/5-strides/chained-views");
    FOR_EACH(ShapedOp, op, shaped_ops) {
        add_case((Case){.build = build_odd_shape, PARAMS(*op), F32_LIMIT * 10, op->flags, COUNT(odd_shapes)},
                 "field/2-sizes/%s", op->name);
        add_case((Case){.build = build_long_shape, PARAMS(*op), F32_LIMIT * 10, op->flags, COUNT(long_shapes)},
                 "field/4-limits/%s", op->name);
    }
    for (Type type = 0; type < GGML_TYPE_COUNT; type++) {
        if (!is_weight_type(type)) {
            continue;
        }
        double limit = product_limit(type);
        double odd_limit = sized_product_limit(type, 256.0 * 49155 * 33);
        add_case((Case){.build = build_odd_product, PARAMS(type), odd_limit, LARGE, 2 * COUNT(odd_rows)},
                 "field/2-sizes/product/%s", ggml_type_name(type));
        add_case((Case){.build = build_range,
                        PARAMS(type),
                        limit,
                        KILN_ONLY | (type == Q4_0 ? 0 : LARGE),
                        COUNT(range_columns) * COUNT(range_inputs)},
                 "field/3-range/%s", ggml_type_name(type));
    }
    static const Type cache_types[] = {F32, F16, BF16, Q8_0, Q4_0, Q4_1, GGML_TYPE_IQ4_NL, Q5_0, Q5_1};
    FOR_EACH(Type, type, cache_types) {
        add_case((Case){.build = build_cached_attention,
                        PARAMS(*type),
                        fmax(ATTENTION_LIMIT, rounding_limit(*type)),
                        *type == Q4_1 ? 0 : LARGE},
                 "field/6-cache/%s", ggml_type_name(*type));
    }
    static const int key_counts[] = {1024, 32768};
    FOR_EACH(int, keys, key_counts) {
        add_case(
            (Case){.build = build_queued_scales, PARAMS(*keys), ATTENTION_LIMIT, *keys > 1024 ? LARGE : 0, .runs = 20},
            "field/7-queued/%d-keys", *keys);
    }
    add_case((Case){.build = build_result_on_gain, .limit = product_limit(Q8_0), .flags = ALIASED},
             "field/8-fusion/result-on-its-gain");
}
