// Gradients, losses and optimizer steps.
#include "cases.h"

// A result that the graph allocator may give to its reader.
static Tensor *computed(Graph *g, const int64_t *ne) { return ggml_scale(g->ctx, input(g, F32, ne), 3); }

static Tensor *labels(Graph *g, const int64_t *ne) { return within(g, input(g, F32, ne), 0, 1); }

static Tensor *silu_back(Graph *g, const int64_t *ne, int) {
    return ggml_silu_back(g->ctx, computed(g, ne), computed(g, ne));
}

// Only the host's own gradients still make this op, and its function is deprecated.
static Tensor *add_scalar(Graph *g, const int64_t *ne, int layout) {
    Tensor *sum = ggml_add(g->ctx, operand(g, F32, ne, layout), input(g, F32, DIMS(1)));
    sum->op = GGML_OP_ADD1;
    return sum;
}

static Tensor *norm_back(Graph *g, const int64_t *ne, int layout) {
    return ggml_rms_norm_back(g->ctx, operand(g, F32, ne, layout), operand(g, F32, ne, layout), 0.1F);
}

// The result lies on whichever source nothing else needs.
static Tensor *softmax_back(Graph *g, const int64_t *ne, int kept_source) {
    Tensor *sources[] = {computed(g, ne), ggml_soft_max(g->ctx, computed(g, ne))};
    expect(g, sources[kept_source]);
    return ggml_soft_max_ext_back(g->ctx, sources[0], sources[1], 0.3F, 0);
}

static Tensor *rope_back(Graph *g, const int64_t *ne, int mode) {
    Tensor *positions = indices(g, I32, DIMS(ne[2]), 512);
    return ggml_rope_ext_back(g->ctx, computed(g, ne), positions, nullptr, 48, mode, 4096, 1e4F, 0.25F, 0.75F, 1.2F, 32,
                              1);
}

static Tensor *repeat_back(Graph *g, const int64_t *ne, int layout) {
    Tensor *repeated = operand(g, F32, DIMS(2 * ne[0], 3 * ne[1], ne[2], 5 * ne[3]), layout);
    return ggml_repeat_back(g->ctx, repeated, input(g, F32, ne));
}

static Tensor *rows_back(Graph *g, const int64_t *ne, int picks) {
    Tensor *picked = indices(g, I32, DIMS(picks), ne[1] - 2);
    return ggml_get_rows_back(g->ctx, input(g, F32, DIMS(ne[0], picks + 1)), picked, input(g, F32, ne));
}

static Tensor *loss(Graph *g, const int64_t *ne, int bound) {
    return ggml_cross_entropy_loss(g->ctx, within(g, input(g, F32, ne), (float)-bound, (float)bound), labels(g, ne));
}

static Tensor *loss_back(Graph *g, const int64_t *ne, int bound) {
    Tensor *logits = within(g, input(g, F32, ne), (float)-bound, (float)bound);
    return ggml_cross_entropy_loss_back(g->ctx, input(g, F32, DIMS(1)), logits, labels(g, ne));
}

static Tensor *count_equal(Graph *g, const int64_t *ne, int bound) {
    return ggml_count_equal(g->ctx, indices(g, I32, ne, bound), indices(g, I32, ne, bound));
}

static Tensor *state(Graph *g, const int64_t *ne) { return kept(g, STATE, F32, ne, 0.1F, 1); }

static Tensor *trained(Graph *g, const int64_t *ne) {
    Tensor *weights = kept(g, WEIGHT, F32, ne, -1, 1);
    ggml_set_param(weights);
    return weights;
}

static Tensor *settings(Graph *g, int count) { return labels(g, DIMS(count)); }

static Tensor *descent(Graph *g, const int64_t *ne, int count) {
    return ggml_opt_step_sgd(g->ctx, trained(g, ne), computed(g, ne), settings(g, count));
}

// The step stands inside a chain that reads a moment. Fusing that chain would read the moment too late.
static Tensor *adam(Graph *g, const int64_t *ne, int watched) {
    Tensor *moments[] = {state(g, ne), state(g, ne)};
    Tensor *before = ggml_scale(g->ctx, moments[watched], 2);
    schedule(g, before);
    expect(g, ggml_opt_step_adamw(g->ctx, trained(g, ne), computed(g, ne), moments[0], moments[1], settings(g, 7)));
    expect(g, moments[0]);
    expect(g, moments[1]);
    return ggml_add(g->ctx, before, moments[watched]);
}

typedef struct Training {
    const char *name;
    Tensor *(*node)(Graph *g, const int64_t *ne, int word);
    int64_t ne[4];
    int word;
    unsigned flags;
    double limit; // F32_LIMIT unless given
} Training;

static const Training trainings[] = {
    {"silu_back", silu_back, {33, 5, 3, 2}, 0, ALIASED},
    {"add1", add_scalar, {33, 5, 3, 2}, PADDED},
    {"rms_norm_back/70000-rows", norm_back, {9, 70000}, DENSE},
    {"rms_norm_back/padded", norm_back, {1031, 3, 2, 2}, PADDED, SAMPLE},
    {"soft_max_back/on-gradient", softmax_back, {1031, 5, 3}, 1, ALIASED, 10 * F32_LIMIT},
    {"soft_max_back/on-weights", softmax_back, {33, 5, 3}, 0, ALIASED, 10 * F32_LIMIT},
    {"rope_back", rope_back, {64, 3, 5}, GGML_ROPE_TYPE_NEOX, ALIASED, COARSE_LIMIT},
    {"repeat_back", repeat_back, {9, 5, 3, 2}, PADDED},
    {"get_rows_back", rows_back, {33, 11}, 40},
    {"cross_entropy_loss/rows", loss, {10, 50, 3, 2}, 5},
    {"cross_entropy_loss/vocabulary", loss, {70000, 2}, 100, SAMPLE},
    {"cross_entropy_loss_back", loss_back, {1031, 5, 3}, 100},
    {"count_equal/one-row", count_equal, {70000}, 3, SAMPLE},
    {"count_equal/rows", count_equal, {5, 300}, 3},
    {"opt_step_sgd", descent, {33, 5, 3, 2}, 2},
    {"opt_step_adamw/first-moment", adam, {33, 5, 3, 2}, 0, SAMPLE},
    {"opt_step_adamw/second-moment", adam, {70000}, 1},
};

static void build_training(Graph *g, const void *params) {
    const Training *p = params;
    expect(g, p->node(g, p->ne, p->word));
}

void add_training_cases() {
    FOR_EACH(Training, row, trainings) {
        double limit = row->limit != 0 ? row->limit : F32_LIMIT;
        add_case((Case){.build = build_training, PARAMS(*row), limit, row->flags}, "op/training/%s", row->name);
    }
}
