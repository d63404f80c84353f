// Recurrences over tokens: state-space models, RWKV and linear attention.
#include "cases.h"

typedef struct Recurrence Recurrence;
struct Recurrence {
    const char *name;
    Tensor *(*node)(Graph *g, const Recurrence *p);
    int64_t size, heads, tokens, sequences;
    int64_t rows, key_heads, decays, snapshots;
    Layout layout;
    unsigned flags;
};

static Tensor *state_space(Graph *g, const Recurrence *p) {
    const int64_t keys[] = {p->size, p->key_heads, p->tokens, p->sequences};
    Tensor *states = input(g, F32, DIMS(p->size, p->rows, p->heads, p->sequences + 2));
    Tensor *x = input(g, F32, DIMS(p->rows, p->heads, p->tokens, p->sequences));
    Tensor *rates = input(g, F32, DIMS(p->heads, p->tokens, p->sequences));
    Tensor *decays = within(g, input(g, F32, DIMS(p->decays, p->heads)), -1, 0);
    Tensor *ids = indices(g, I32, DIMS(p->sequences), p->sequences + 2);
    Tensor *key = input(g, F32, keys);
    return ggml_ssm_scan(g->ctx, states, x, rates, decays, key, input(g, F32, keys), ids);
}

static Tensor *delta_rule(Graph *g, const Recurrence *p) {
    const int64_t keys[] = {p->size, p->key_heads, p->tokens, p->sequences};
    Tensor *query = operand(g, F32, keys, p->layout);
    Tensor *key = within(g, operand(g, F32, keys, p->layout), -0.2F, 0.2F);
    Tensor *value = operand(g, F32, DIMS(p->size, p->heads, p->tokens, p->sequences), p->layout);
    Tensor *decays = within(g, input(g, F32, DIMS(p->decays, p->heads, p->tokens, p->sequences)), -0.5F, 0);
    Tensor *rates = within(g, input(g, F32, DIMS(1, p->heads, p->tokens, p->sequences)), 0, 1);
    Tensor *states = input(g, F32, DIMS(p->size * p->size * p->heads, p->snapshots, p->sequences));
    return ggml_gated_delta_net(g->ctx, query, key, value, decays, rates, states);
}

// Small enough that no state grows without bound.
static Tensor *flat(Graph *g, const Recurrence *p) {
    return within(g, input(g, F32, DIMS(p->size, p->heads, p->tokens * p->sequences)), -0.3F, 0.3F);
}

static Tensor *flat_decays(Graph *g, const Recurrence *p) { return within(g, flat(g, p), 0.5F, 0.9F); }

static Tensor *flat_states(Graph *g, const Recurrence *p) {
    return input(g, F32, DIMS(p->size * p->size * p->heads, p->sequences));
}

static Tensor *gated(Graph *g, const Recurrence *p) {
    return ggml_gated_linear_attn(g->ctx, flat(g, p), flat(g, p), flat(g, p), flat_decays(g, p), flat_states(g, p),
                                  0.3F);
}

static Tensor *rwkv6(Graph *g, const Recurrence *p) {
    Tensor *bonus = input(g, F32, DIMS(p->size, p->heads));
    return ggml_rwkv_wkv6(g->ctx, flat(g, p), flat(g, p), flat(g, p), bonus, flat_decays(g, p), flat_states(g, p));
}

static Tensor *rwkv7(Graph *g, const Recurrence *p) {
    return ggml_rwkv_wkv7(g->ctx, flat(g, p), flat_decays(g, p), flat(g, p), flat(g, p), flat(g, p), flat(g, p),
                          flat_states(g, p));
}

static const Recurrence recurrences[] = {
    {"ssm_scan/mamba-1", state_space, 16, 70001, 2, 1, .rows = 1, .key_heads = 1, .decays = 16},
    {"ssm_scan/mamba-2", state_space, 128, 6, 33, 3, .rows = 5, .key_heads = 2, .decays = 1, .flags = SAMPLE},
    {"gated_delta_net/one-token", delta_rule, 128, 4, 1, 2, 0, 2, 1, 1, .flags = SAMPLE},
    {"gated_delta_net/odd-size", delta_rule, 21, 3, 33, 2, 0, 3, 21, 1, PADDED},
    {"gated_delta_net/snapshots", delta_rule, 64, 4, 7, 2, 0, 2, 64, 3, PERMUTED},
    {"gated_delta_net/staged", delta_rule, 32, 4, 50, 2, 0, 2, 32, 1, PADDED},
    {"gated_linear_attn", gated, 64, 3, 19, 2},
    {"rwkv_wkv6", rwkv6, 64, 3, 16, 2},
    {"rwkv_wkv7", rwkv7, 64, 3, 9, 2, .flags = SAMPLE},
};

static void build_recurrence(Graph *g, const void *params) {
    const Recurrence *p = params;
    expect(g, p->node(g, p));
}

void add_recurrence_cases() {
    FOR_EACH(Recurrence, row, recurrences) {
        add_case((Case){.build = build_recurrence, PARAMS(*row), F32_LIMIT, row->flags}, "op/recurrence/%s", row->name);
    }
}
