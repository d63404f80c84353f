// Ops with a source that has no values, and a result that has some. A batch may bring a cache nothing to store.
#include "cases.h"

// A view of x that has no extent along that dimension.
static Tensor *nothing_of(Graph *g, Tensor *x, int dimension) {
    int64_t ne[GGML_MAX_DIMS] = {x->ne[0], x->ne[1], x->ne[2], x->ne[3]};
    ne[dimension] = 0;
    return ggml_view_4d(g->ctx, x, ne[0], ne[1], ne[2], ne[3], x->nb[1], x->nb[2], x->nb[3], 0);
}

static Tensor *write_no_rows(Graph *g) {
    Tensor *cache = kept(g, STATE, F16, DIMS(64, 9), -1, 1), *rows = ggml_sqr(g->ctx, input(g, F32, DIMS(64, 2)));
    Tensor *cells = nothing_of(g, indices(g, I64, DIMS(2), 9), 0);
    Tensor *written = ggml_set_rows(g->ctx, cache, nothing_of(g, rows, 1), cells);
    expect(g, written);
    return ggml_cast(g->ctx, written, F32);
}

static Tensor *join_nothing(Graph *g) {
    Tensor *x = input(g, F32, DIMS(9, 5));
    return ggml_concat(g->ctx, nothing_of(g, x, 1), x, 1);
}

static Tensor *multiply_nothing(Graph *g) {
    return ggml_mul_mat(g->ctx, nothing_of(g, matrix(g, F16, 64, 16), 0), nothing_of(g, input(g, F32, DIMS(64)), 0));
}

static Tensor *sum_nothing(Graph *g) { return ggml_sum_rows(g->ctx, nothing_of(g, input(g, F32, DIMS(9, 5)), 0)); }

static Tensor *attend_to_nothing(Graph *g) {
    Tensor *cache = nothing_of(g, input(g, F16, DIMS(64, 16, 2)), 1);
    return ggml_flash_attn_ext(g->ctx, input(g, F32, DIMS(64, 1, 2)), cache, cache, nullptr, 0.125F, 0, 0);
}

static Tensor *pad_nothing(Graph *g) {
    return ggml_pad(g->ctx, nothing_of(g, input(g, F32, DIMS(9, 5)), 1), 0, 2, 0, 0);
}

typedef struct Emptiness {
    const char *name;
    Tensor *(*node)(Graph *g);
    unsigned flags;
} Emptiness;

static const Emptiness emptinesses[] = {
    {"set_rows", write_no_rows, SAMPLE},
    {"concat", join_nothing},
    {"product", multiply_nothing, DECLINED | KILN_ONLY},
    {"sum_rows", sum_nothing, DECLINED | KILN_ONLY},
    {"attention", attend_to_nothing, DECLINED | KILN_ONLY},
    {"pad", pad_nothing, DECLINED | KILN_ONLY},
};

static void build_empty(Graph *g, const void *params) { expect(g, ((const Emptiness *)params)->node(g)); }

void add_empty_cases() {
    FOR_EACH(Emptiness, row, emptinesses) {
        add_case((Case){.build = build_empty, PARAMS(*row), .flags = row->flags}, "field/2-sizes/empty/%s", row->name);
    }
}
