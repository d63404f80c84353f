// Ops whose results depend on much of a tensor: sorting, searching, sums, group norms and triangular systems.
#include "cases.h"

// Distinct values, since the host orders equal ones as it likes.
static Tensor *shuffled(Graph *g, const int64_t *ne) { return indices(g, F32, ne, ne[0]); }

static Tensor *sort(Graph *g, const int64_t *ne, int order) { return ggml_argsort(g->ctx, shuffled(g, ne), order); }

// The order of the indices is free, so they are compared by the sum of the distinct values that they pick.
static Tensor *top(Graph *g, const int64_t *ne, int count) {
    Tensor *x = shuffled(g, ne);
    Tensor *picked =
        ggml_get_rows(g->ctx, ggml_reshape_3d(g->ctx, x, 1, x->ne[0], x->ne[1]), ggml_top_k(g->ctx, x, count));
    return ggml_sum_rows(g->ctx, ggml_reshape_2d(g->ctx, picked, count, x->ne[1]));
}

static Tensor *argmax(Graph *g, const int64_t *ne, int distinct) {
    return ggml_argmax(g->ctx, ggml_scale_bias(g->ctx, indices(g, F32, ne, distinct), 1, -1e6F));
}

static Tensor *sum(Graph *g, const int64_t *ne, int layout) {
    return ggml_sum(g->ctx, within(g, operand(g, F32, ne, layout), 0, 1));
}

static Tensor *mean(Graph *g, const int64_t *ne, int layout) {
    return ggml_mean(g->ctx, within(g, operand(g, F32, ne, layout), 0, 1));
}

static Tensor *unit_rows(Graph *g, const int64_t *ne, int layout) {
    return ggml_l2_norm(g->ctx, operand(g, F32, ne, layout), 1e-6F);
}

// Small integers have exact sums in any order.
static Tensor *running_sum(Graph *g, const int64_t *ne, int bound) {
    return ggml_cumsum(g->ctx, indices(g, F32, ne, bound));
}

static Tensor *group_norm(Graph *g, const int64_t *ne, int groups) {
    return ggml_group_norm_inplace(g->ctx, input(g, F32, ne), groups, 1e-5F);
}

static Tensor *solve(Graph *g, const int64_t *ne, int sides) {
    Tensor *lower = within(g, input(g, F32, DIMS(ne[0], ne[0], ne[1], ne[2])), -0.2F, 0.2F);
    for (int64_t row = 0; row < ggml_nrows(lower); row++) {
        set_element(lower, row * ne[0] + row % ne[0], random_between(&g->random, 1, 2));
    }
    return ggml_solve_tri(g->ctx, lower, input(g, F32, DIMS(sides, ne[0], ne[1], ne[2])), true, true, false);
}

typedef struct Reduction {
    const char *name;
    Tensor *(*node)(Graph *g, const int64_t *ne, int word);
    int64_t ne[4];
    int word;
    double limit;
    unsigned flags;
} Reduction;

static const Reduction reductions[] = {
    {"argsort/short", sort, {60, 5, 3, 2}, GGML_SORT_ORDER_DESC},
    {"argsort/two-passes", sort, {1025, 3, 2}, GGML_SORT_ORDER_DESC},
    {"argsort/70001", sort, {70001, 2}, GGML_SORT_ORDER_ASC, .flags = SAMPLE},
    {"top_k/short", top, {60, 7}, 4},
    {"top_k/vocabulary", top, {151936, 2}, 40},
    {"top_k/many", top, {5000, 2}, 700},
    {"argmax/ties", argmax, {100, 9}, 7},
    {"argmax/ties-in-pieces", argmax, {20001, 3}, 9000},
    {"argmax/vocabulary", argmax, {151936, 2}, 151936},
    {"sum/one-row", sum, {70000}, DENSE, F32_LIMIT},
    {"sum/long-pieces", sum, {4200001}, DENSE, F32_LIMIT},
    {"sum/padded", sum, {33, 500, 3, 2}, PADDED, F32_LIMIT},
    {"mean", mean, {331, 5, 3, 2}, PADDED, F32_LIMIT},
    {"mean/pieces", mean, {20001, 3}, PADDED, F32_LIMIT},
    {"l2_norm/pieces", unit_rows, {20001, 1, 3}, PADDED, F32_LIMIT},
    {"l2_norm", unit_rows, {128, 5, 3, 2}, PERMUTED, F32_LIMIT},
    {"cumsum/short", running_sum, {63, 5, 3, 2}, 9},
    {"cumsum/aligned", running_sum, {9004, 3}, 9},
    {"cumsum/300001", running_sum, {300001, 2}, 9, .flags = SAMPLE},
    {"group_norm/even", group_norm, {9, 7, 12, 2}, 4, F32_LIMIT},
    {"group_norm/short-last-group", group_norm, {19, 17, 11, 2}, 4, F32_LIMIT},
    {"group_norm/pieces", group_norm, {65, 63, 14}, 3, F32_LIMIT},
    {"group_norm/a-few-groups-at-a-time", group_norm, {130, 129, 640}, 32, F32_LIMIT, LARGE},
    {"solve_tri/many-sides", solve, {40, 2, 1}, 70, F32_LIMIT},
    {"solve_tri", solve, {79, 3, 2}, 9, F32_LIMIT, SAMPLE},
};

static void build_reduction(Graph *g, const void *params) {
    const Reduction *p = params;
    expect(g, p->node(g, p->ne, p->word));
}

void add_reduction_cases() {
    FOR_EACH(Reduction, row, reductions) {
        add_case((Case){.build = build_reduction, PARAMS(*row), row->limit, row->flags}, "op/reduction/%s", row->name);
    }
}
