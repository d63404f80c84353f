// Mixtures of experts: the ops that they need, and whole feed-forward blocks in the order that llama.cpp gives them.
#include "cases.h"

#include <math.h>

static const int token_counts[] = {1, 3, 40, 300};

static Tensor *expert_matrices(Graph *g, Role home, Type type, int64_t depth, int64_t rows, int64_t experts) {
    return kept(g, home, type, DIMS(depth, rows, experts), -neutral_amplitude(depth), neutral_amplitude(depth));
}

// A router's ids are the start of each row of a full ranking.
static Tensor *random_ids(Graph *g, int64_t used, int64_t experts, bool strided) {
    Tensor *ids = indices(g, I32, DIMS(strided ? experts : used, token_counts[g->step]), experts);
    return strided ? ggml_view_2d(g->ctx, ids, used, ids->ne[1], ids->nb[1], 0) : ids;
}

typedef struct Routed {
    const char *name;
    int depth, rows, experts, used;
    bool input_for_each_slot, dense_ids, gaps;
    Role home;
    Type type;
} Routed;

static const Routed routed_products[] = {
    {"shared-input", 512, 48, 16, 4, .home = WEIGHT},
    {"input-for-each-slot", 512, 48, 16, 4, .input_for_each_slot = true, .home = WEIGHT},
    {"dense-ids", 512, 48, 128, 8, .dense_ids = true, .home = WEIGHT},
    {"one-slot", 512, 48, 3, 1, .home = WEIGHT},
    {"missing-experts", 512, 48, 16, 4, .dense_ids = true, .gaps = true, .home = WEIGHT},
    {"plain", 768, 33, 5, 2, .input_for_each_slot = true, .home = STATE},
};

static void build_routed(Graph *g, const void *params) {
    const Routed *p = params;
    Tensor *w = expert_matrices(g, p->home, p->type, p->depth, p->rows, p->experts);
    Tensor *ids = random_ids(g, p->used, p->experts, !p->dense_ids);
    for (int64_t i = 1; p->gaps && i < ggml_nelements(ids); i += 3) {
        set_element(ids, i, -1);
    }
    Tensor *x = input(g, F32, DIMS(p->depth, p->input_for_each_slot ? p->used : 1, ids->ne[1]));
    expect(g, ggml_mul_mat_id(g->ctx, w, x, ids));
}

static void build_add_id(Graph *g, const void *params) {
    enum { WIDTH = 131, EXPERTS = 9, USED = 4 };
    Tensor *ids = random_ids(g, USED, EXPERTS, *(const bool *)params);
    Tensor *x = input(g, F32, DIMS(WIDTH, USED, ids->ne[1]));
    expect(g, ggml_add_id(g->ctx, x, input(g, F32, DIMS(WIDTH, EXPERTS)), ids));
}

typedef struct Sort {
    const char *name;
    int64_t ne[4];
    enum ggml_sort_order order;
} Sort;

static const Sort sorts[] = {
    {"1", {1, 5}, GGML_SORT_ORDER_DESC},
    {"128", {128, 40}, GGML_SORT_ORDER_DESC},
    {"batched", {61, 5, 3, 2}, GGML_SORT_ORDER_ASC},
    {"1025", {1025, 3}, GGML_SORT_ORDER_ASC},
    {"4096", {4096, 2}, GGML_SORT_ORDER_DESC},
};

// The order of equal values is unspecified, so each row is a shuffle of distinct ones, of both signs.
static void build_sort(Graph *g, const void *params) {
    const Sort *p = params;
    Tensor *x = indices(g, F32, p->ne, p->ne[0]);
    for (int64_t i = 0; i < ggml_nelements(x); i++) {
        set_element(x, i, ((const float *)x->data)[i] / (double)p->ne[0] - 0.5);
    }
    expect(g, ggml_argsort(g->ctx, x, p->order));
}

typedef enum Style {
    QWEN3MOE, // A softmax over all experts; the chosen weights are divided by their sum.
    GPT_OSS,  // A softmax over the chosen, and a bias after every product.
    SIGMOID,  // A bias that only the ranking sees; the divided weights are scaled.
    SCALED,   // As QWEN3MOE, with a factor for each expert's matrix, and the last product's input shrunk into range.
} Style;

typedef struct Mixture {
    Style style;
    Type type;
    int width, hidden, experts, used;
    int steps; // How many of the token counts to run.
    unsigned flags;
} Mixture;

static const Mixture mixtures[] = {
    {QWEN3MOE, Q4_K, 256, 256, 128, 8, 3, SAMPLE},
    {GPT_OSS, MXFP4, 2880, 96, 32, 4, 3},
    {SIGMOID, Q8_0, 256, 64, 40, 3, 3}, // the router takes two warps
    {SCALED, Q8_0, 256, 64, 16, 4, 3},
    {QWEN3MOE, Q8_0, 64, 32, 512, 10, 2}, // in heats
    {SIGMOID, Q8_0, 64, 32, 160, 8, 2, LARGE},
    {SIGMOID, Q4_0, 64, 32, 400, 6, 2, LARGE},
    {QWEN3MOE, F16, 256, 96, 128, 8, 4, LARGE},
    {QWEN3MOE, Q4_K, 2048, 768, 32, 8, 3, LARGE},
    {GPT_OSS, MXFP4, 576, 576, 32, 4, 4, LARGE},
};

typedef struct Choice {
    Tensor *ids, *weights;
} Choice;

// An F32 router errs far less than the margin which the reference demands of each choice.
static Choice choose(Graph *g, const Mixture *p, Tensor *x) {
    struct ggml_context *ctx = g->ctx;
    int64_t tokens = x->ne[1];
    Tensor *logits = project(g, F32, x, p->experts);
    Tensor *scores = p->style == GPT_OSS   ? biased(g, logits)
                     : p->style == SIGMOID ? ggml_sigmoid(ctx, logits)
                                           : ggml_soft_max(ctx, logits);
    Tensor *ids = ggml_argsort_top_k(ctx, p->style == SIGMOID ? biased(g, scores) : scores, p->used);
    Tensor *w = ggml_get_rows(ctx, ggml_reshape_3d(ctx, scores, 1, p->experts, tokens), ids);
    w = ggml_reshape_2d(ctx, w, p->used, tokens);
    w = p->style == GPT_OSS ? ggml_soft_max(ctx, w)
                            : ggml_div(ctx, w, ggml_clamp(ctx, ggml_sum_rows(ctx, w), 0x1p-14F, INFINITY));
    w = ggml_reshape_3d(ctx, w, 1, p->used, tokens);
    return (Choice){ids, p->style == SIGMOID ? ggml_scale(ctx, w, 2.5F) : w};
}

static Tensor *scaled_by_expert(Graph *g, Tensor *y, Tensor *factors, Tensor *ids) {
    Tensor *tables = ggml_repeat_4d(g->ctx, factors, 1, factors->ne[1], y->ne[2], 1);
    return ggml_mul(g->ctx, y, ggml_get_rows(g->ctx, tables, ids));
}

// A power of two for each column, from 1 to 2^most.
static Tensor *column_ranges(Graph *g, Tensor *x, float most) {
    struct ggml_context *ctx = g->ctx;
    Tensor *largest = ggml_pool_1d(ctx, ggml_abs(ctx, x), GGML_OP_POOL_MAX, (int)x->ne[0], (int)x->ne[0], 0);
    Tensor *exponent = ggml_ceil(ctx, ggml_scale(ctx, ggml_log(ctx, ggml_scale(ctx, largest, 64)), (float)M_LOG2E));
    return ggml_exp(ctx, ggml_scale(ctx, ggml_clamp(ctx, exponent, 0, most), (float)M_LN2));
}

static Tensor *consult(Graph *g, const Mixture *p, Tensor *x, Tensor *ids, int64_t rows) {
    Tensor *y = ggml_mul_mat_id(g->ctx, expert_matrices(g, WEIGHT, p->type, x->ne[0], rows, p->experts), x, ids);
    if (p->style == GPT_OSS) {
        y = ggml_add_id(g->ctx, y, kept(g, WEIGHT, F32, DIMS(rows, p->experts), -0.5F, 0.5F), ids);
    }
    return p->style == SCALED ? scaled_by_expert(g, y, kept(g, WEIGHT, F32, DIMS(1, p->experts), 0.5F, 2), ids) : y;
}

static Tensor *sum_slots(Graph *g, Tensor *parts) {
    Tensor *sum = nullptr;
    for (int64_t i = 0; i < parts->ne[1]; i++) {
        Tensor *slot = ggml_view_2d(g->ctx, parts, parts->ne[0], parts->ne[2], parts->nb[2], i * parts->nb[1]);
        schedule(g, slot);
        sum = sum ? ggml_add(g->ctx, sum, slot) : slot;
    }
    return sum;
}

static void build_mixture(Graph *g, const void *params) {
    const Mixture *p = params;
    struct ggml_context *ctx = g->ctx;
    // A small result: the allocator may reuse its address, and as a residual it does not drown the experts.
    Tensor *x = ggml_scale(ctx, input(g, F32, DIMS(p->width, token_counts[g->step])), 0.05F);
    Tensor *n = rms_normed(g, x, 1e-5F);
    Choice choice = choose(g, p, n);
    schedule(g, choice.weights);
    n = ggml_reshape_3d(ctx, n, p->width, 1, x->ne[1]);
    Tensor *gate = consult(g, p, n, choice.ids, p->hidden);
    Tensor *up = consult(g, p, n, choice.ids, p->hidden);
    // The limit is low enough to act.
    Tensor *h = p->style == GPT_OSS ? ggml_swiglu_oai(ctx, gate, up, 1.702F, 1.5F) : ggml_swiglu_split(ctx, gate, up);
    Tensor *ranges = p->style == SCALED ? column_ranges(g, h, 127) : nullptr;
    Tensor *y = consult(g, p, ranges ? ggml_div(ctx, h, ranges) : h, choice.ids, p->width);
    Tensor *parts = ggml_mul(ctx, ranges ? ggml_mul(ctx, y, ranges) : y, choice.weights);
    expect(g, ggml_add(ctx, sum_slots(g, parts), x));
    end_with_filler(g);
}

// An allocator may give the second ids the address of the first, which are dead by then.
static void reuse_address_of_ids(Graph *g) {
    slot_of(g, g->results[1]->src[2])->device->data = slot_of(g, g->results[0]->src[2])->device->data;
}

static void build_two_routings(Graph *g, const void *) {
    Tensor *x = input(g, F32, DIMS(256, 1, token_counts[g->step]));
    for (int i = 0; i < 2; i++) {
        Tensor *ids = ggml_cont(g->ctx, random_ids(g, 4, 16, true));
        expect(g, ggml_mul_mat_id(g->ctx, expert_matrices(g, WEIGHT, F32, 256, 48, 16), x, ids));
    }
    end_with_filler(g);
    g->prepare = reuse_address_of_ids;
}

// The table and the ids are results, whose memory the host may reuse before the factors are applied.
static void build_late_factors(Graph *g, const void *params) {
    Tensor *ids = ggml_cont(g->ctx, random_ids(g, 4, 16, true));
    Tensor *y =
        scaled_by_expert(g, input(g, F32, DIMS(5, 4, ids->ne[1])), ggml_exp(g->ctx, input(g, F32, DIMS(1, 16))), ids);
    schedule(g, y->src[1]);
    for (int i = 0; i < *(const int *)params; i++) {
        expect(g, ggml_scale(g->ctx, input(g, F32, DIMS(4, ids->ne[1])), 0));
    }
    expect(g, y);
    end_with_filler(g);
}

// A second reader may look past the chosen experts.
static void build_ranking(Graph *g, const void *params) {
    enum { EXPERTS = 256, USED = 8 };
    Tensor *scores = indices(g, F32, DIMS(EXPERTS, token_counts[g->step]), EXPERTS);
    for (int i = 0; i < USED; i++) {
        set_element(scores, 40 + i, 1000 + i); // one heat has all the winners
    }
    Tensor *ids = ggml_argsort_top_k(g->ctx, scores, USED);
    expect(g, ggml_get_rows(g->ctx, ggml_reshape_3d(g->ctx, scores, 1, EXPERTS, scores->ne[1]), ids));
    expect(g, ggml_cont(g->ctx, *(const bool *)params ? ggml_view_1d(g->ctx, ids->src[0], 20, 0) : ids));
    end_with_filler(g);
}

typedef enum Undoing { UNDONE, BIASED_FIRST, BY_OTHER_RANGES, QUOTIENT_IS_READ } Undoing;

static void build_division(Graph *g, const void *params) {
    const Undoing undoing = *(const Undoing *)params;
    Tensor *x = ggml_scale(g->ctx, input(g, F32, DIMS(256, token_counts[g->step])), 1e6F);
    Tensor *ranges = column_ranges(g, x, 127), *quotient = ggml_div(g->ctx, x, ranges);
    Tensor *y = project(g, F32, quotient, 48);
    y = undoing == BIASED_FIRST ? biased(g, y) : y;
    expect(g, ggml_mul(g->ctx, y, undoing == BY_OTHER_RANGES ? ggml_sqrt(g->ctx, ranges) : ranges));
    if (undoing == QUOTIENT_IS_READ) {
        expect(g, ggml_neg(g->ctx, quotient));
    }
    end_with_filler(g);
}

static void add_routing_cases() {
    static const bool further[] = {false, true};
    FOR_EACH(bool, reads, further) {
        add_case((Case){.build = build_ranking, PARAMS(*reads), .flags = ALIASED, .steps = 2}, "fusion/ranking/%s",
                 *reads ? "read-further" : "best-only");
    }
    static const int nodes_between[] = {0, 3};
    FOR_EACH(int, count, nodes_between) {
        add_case((Case){.build = build_late_factors, PARAMS(*count), F32_LIMIT, ALIASED, 2},
                 "fusion/picked-factors/%d-between", *count);
    }
    static const char *const names[] = {"undone", "biased-first", "by-other-ranges", "quotient-is-read"};
    for (Undoing undoing = UNDONE; undoing <= QUOTIENT_IS_READ; undoing++) {
        add_case((Case){.build = build_division, PARAMS(undoing), F32_LIMIT, ALIASED, 1}, "fusion/division/%s",
                 names[undoing]);
    }
}

static void add_routed_cases() {
    static const Type types[] = {Q4_K, MXFP4, Q8_0, F16};
    FOR_EACH(Type, type, types) {
        FOR_EACH(Routed, shape, routed_products) {
            Routed row = *shape;
            row.type = *type;
            unsigned flags = row.gaps ? KILN_ONLY : 0;
            add_case((Case){.build = build_routed, PARAMS(row), product_limit(row.type), flags, COUNT(token_counts)},
                     "product/%s/routed/%s", ggml_type_name(row.type), row.name);
        }
    }
    static const Routed large = {"large", 1032, 1100, 16, 4, .dense_ids = true, .gaps = true, .home = WEIGHT, F32};
    add_case((Case){.build = build_routed, PARAMS(large), COARSE_LIMIT, LARGE | KILN_ONLY, COUNT(token_counts)},
             "product/f32/routed/large");
}

void add_expert_cases() {
    add_routed_cases();
    add_routing_cases();
    add_case((Case){.build = build_two_routings, .limit = F32_LIMIT, .flags = ALIASED},
             "fusion/experts/ids-share-address");
    static const bool strides[] = {false, true};
    FOR_EACH(bool, strided, strides) {
        add_case((Case){.build = build_add_id, PARAMS(*strided), .steps = COUNT(token_counts)}, "op/add_id/%s-ids",
                 *strided ? "strided" : "dense");
    }
    FOR_EACH(Sort, row, sorts) {
        add_case((Case){.build = build_sort, PARAMS(*row)}, "op/argsort/%s/%s",
                 row->order == GGML_SORT_ORDER_ASC ? "ascending" : "descending", row->name);
    }
    FOR_EACH(Mixture, row, mixtures) {
        static const char *const styles[] = {"qwen3moe", "gpt-oss", "sigmoid", "scaled"};
        // Three products, as in any gated feed-forward block.
        double limit = 3 * product_limit(row->type);
        add_case((Case){.build = build_mixture, PARAMS(*row), limit, ALIASED | row->flags, row->steps},
                 "fusion/experts/%s/%s/%dx%d", styles[row->style], ggml_type_name(row->type), row->width, row->hidden);
    }
}
