// Layers that carry a state through a cache, as llama.cpp builds them: delta-net, Mamba 2 and RWKV.
#include "cases.h"

enum { ENTRIES = 4, TAPS = 4, HEADS = 4, KEY_HEADS = 2 };

// One token, fewer than a convolution's history, and several chunks of which the last is short.
static const int token_counts[] = {1, 2, 37};

typedef enum Twist {
    PLAIN,
    SCALED_RMS_NORMS, // instead of L2 norms
    OBSERVED,         // the results that a fusion would leave out are outputs
    STATE_READ_AGAIN, // from the recurrence's result
    ENTRY_COPIED,     // an idle sequence's entry moves between the lookup and the write-back
    SHIFTED,          // the write-back straddles two entries
} Twist;

typedef struct Layer Layer;
struct Layer {
    const char *name;
    void (*build)(Graph *g, const Layer *p, Tensor *ids, int64_t tokens);
    int64_t size, sequences;
    Twist twist;
    unsigned flags;
};

static Tensor *observed(Graph *g, const Layer *p, Tensor *t) {
    if (p->twist == OBSERVED) {
        expect(g, t);
    }
    return t;
}

static Tensor *cache_of(Graph *g, int64_t width) { return kept(g, STATE, F32, DIMS(width, ENTRIES), -1, 1); }

static Tensor *look_up(Graph *g, const Layer *p, Tensor *cache, Tensor *ids) {
    Tensor *states = ggml_get_rows(g->ctx, cache, ids);
    schedule(g, states);
    Tensor *no_spares = ggml_view_2d(g->ctx, states, cache->ne[0], 0, cache->nb[1], 0);
    schedule(g, ggml_cpy(g->ctx, no_spares, ggml_view_2d(g->ctx, cache, cache->ne[0], 0, cache->nb[1], 0)));
    for (int i = 0; p->twist == ENTRY_COPIED && i < ENTRIES; i++) {
        Tensor *entry = ggml_view_1d(g->ctx, cache, cache->ne[0], i * cache->nb[1]);
        expect(g, ggml_cpy(g->ctx, input(g, F32, DIMS(cache->ne[0])), entry));
    }
    return observed(g, p, states);
}

static void write_back(Graph *g, const Layer *p, Tensor *states, Tensor *cache) {
    size_t offset = cache->nb[1] / (p->twist == SHIFTED ? 2 : 1);
    expect(g, ggml_cpy(g->ctx, states, ggml_view_2d(g->ctx, cache, cache->ne[0], p->sequences, cache->nb[1], offset)));
}

static Tensor *convolved(Graph *g, const Layer *p, Tensor *x, Tensor *ids) {
    int64_t channels = x->ne[0];
    Tensor *cache = cache_of(g, (TAPS - 1) * channels);
    Tensor *history = ggml_reshape_3d(g->ctx, look_up(g, p, cache, ids), TAPS - 1, channels, p->sequences);
    Tensor *window = observed(g, p, ggml_concat(g->ctx, history, ggml_transpose(g->ctx, x), 0));
    write_back(g, p,
               ggml_view_3d(g->ctx, window, TAPS - 1, channels, p->sequences, window->nb[1], window->nb[2],
                            x->ne[1] * sizeof(float)),
               cache);
    return ggml_ssm_conv(g->ctx, window, kept(g, WEIGHT, F32, DIMS(TAPS, channels), -1, 1));
}

static Tensor *heads_of(Graph *g, Tensor *x, int64_t first, int64_t size, int64_t heads) {
    return ggml_view_4d(g->ctx, x, size, heads, x->ne[1], x->ne[2], size * sizeof(float), x->nb[1], x->nb[2],
                        first * sizeof(float));
}

// Writes the states back, and returns the answers.
static Tensor *split_result(Graph *g, const Layer *p, Tensor *result, const Tensor *values, Tensor *cache) {
    const int64_t *ne = values->ne;
    size_t row = ne[0] * sizeof(float);
    Tensor *states = ggml_view_1d(g->ctx, result, cache->ne[0] * p->sequences, ggml_nelements(values) * sizeof(float));
    write_back(g, p, states, cache);
    if (p->twist == STATE_READ_AGAIN) {
        expect(g, ggml_neg(g->ctx, states));
    }
    return ggml_view_4d(g->ctx, result, ne[0], ne[1], ne[2], ne[3], row, row * ne[1], row * ne[1] * ne[2], 0);
}

// The epsilons are large enough to show if they are dropped.
static Tensor *unit(Graph *g, const Layer *p, Tensor *x) {
    return observed(g, p,
                    p->twist == SCALED_RMS_NORMS ? ggml_scale(g->ctx, ggml_rms_norm(g->ctx, x, 0.1F), 0.1F)
                                                 : ggml_l2_norm(g->ctx, x, 2));
}

static void delta_net(Graph *g, const Layer *p, Tensor *ids, int64_t tokens) {
    int64_t size = p->size;
    Tensor *x = ggml_tanh(g->ctx, input(g, F32, DIMS((2 * KEY_HEADS + HEADS) * size, tokens, p->sequences)));
    x = ggml_silu(g->ctx, convolved(g, p, x, ids));
    Tensor *cache = cache_of(g, size * size * HEADS);
    Tensor *states = ggml_reshape_3d(g->ctx, look_up(g, p, cache, ids), cache->ne[0], 1, p->sequences);
    Tensor *query = unit(g, p, heads_of(g, x, 0, size, KEY_HEADS));
    Tensor *key = unit(g, p, heads_of(g, x, KEY_HEADS * size, size, KEY_HEADS));
    Tensor *values = heads_of(g, x, 2 * size * KEY_HEADS, size, HEADS);
    Tensor *decays = within(g, input(g, F32, DIMS(1, HEADS, tokens, p->sequences)), -0.2F, 0);
    Tensor *rates = within(g, input(g, F32, decays->ne), 0, 1);
    Tensor *result = ggml_gated_delta_net(g->ctx, query, key, values, decays, rates, states);
    expect(g, rms_normed(g, split_result(g, p, result, values, cache), 1e-3F));
}

static void mamba_2(Graph *g, const Layer *p, Tensor *ids, int64_t tokens) {
    enum { ROWS = 32, INNER = ROWS * HEADS };
    int64_t channels = INNER + 2 * p->size * KEY_HEADS;
    Tensor *all = ggml_tanh(g->ctx, input(g, F32, DIMS(INNER + channels + HEADS, tokens, p->sequences)));
    Tensor *x =
        ggml_view_3d(g->ctx, all, channels, tokens, p->sequences, all->nb[1], all->nb[2], INNER * sizeof(float));
    Tensor *rates = ggml_view_3d(g->ctx, all, HEADS, tokens, p->sequences, all->nb[1], all->nb[2],
                                 (INNER + channels) * sizeof(float));
    x = ggml_silu(g->ctx, biased(g, convolved(g, p, x, ids)));
    rates = observed(g, p, biased(g, ggml_cont(g->ctx, rates)));
    Tensor *cache = cache_of(g, p->size * INNER);
    Tensor *values = heads_of(g, x, 0, ROWS, HEADS);
    Tensor *result =
        ggml_ssm_scan(g->ctx, ggml_reshape_4d(g->ctx, cache, p->size, ROWS, HEADS, ENTRIES), values, rates,
                      kept(g, WEIGHT, F32, DIMS(1, HEADS), -0.3F, 0), heads_of(g, x, INNER, p->size, KEY_HEADS),
                      heads_of(g, x, INNER + KEY_HEADS * p->size, p->size, KEY_HEADS), ids);
    Tensor *y = split_result(g, p, result, values, cache);
    y = ggml_add(g->ctx, y, ggml_mul(g->ctx, values, kept(g, WEIGHT, F32, DIMS(1, HEADS), -2, 2)));
    expect(g, ggml_swiglu_split(g->ctx, ggml_cont(g->ctx, heads_of(g, all, 0, ROWS, HEADS)), y));
}

// For one token, the shifted tokens are those of the cache joined to none.
static void rwkv_7(Graph *g, const Layer *p, Tensor *ids, int64_t tokens) {
    int64_t width = p->size * HEADS;
    Tensor *x = ggml_tanh(g->ctx, input(g, F32, DIMS(width, tokens, p->sequences)));
    Tensor *last = ggml_reshape_3d(g->ctx, look_up(g, p, cache_of(g, width), ids), width, 1, p->sequences);
    Tensor *earlier = ggml_view_3d(g->ctx, x, width, tokens - 1, p->sequences, x->nb[1], x->nb[2], 0);
    x = ggml_sub(g->ctx, ggml_concat(g->ctx, last, earlier, 1), x);
    x = ggml_reshape_3d(g->ctx, ggml_scale(g->ctx, x, 0.1F), p->size, HEADS, tokens * p->sequences);
    Tensor *cache = cache_of(g, width * p->size);
    Tensor *small = within(g, input(g, F32, x->ne), -0.2F, 0.2F);
    Tensor *decays = within(g, input(g, F32, x->ne), 0.5F, 0.9F);
    Tensor *result = ggml_rwkv_wkv7(g->ctx, x, decays, small, x, x, small, look_up(g, p, cache, ids));
    expect(g, ggml_norm(g->ctx, split_result(g, p, result, x, cache), 0.1F));
}

static const Layer layers[] = {
    {"delta-net", delta_net, 128, 1, .flags = SAMPLE},
    {"delta-net/three-sequences", delta_net, 48, 3},
    {"delta-net/scaled-rms-norms", delta_net, 48, 1, SCALED_RMS_NORMS},
    {"delta-net/observed", delta_net, 48, 1, OBSERVED},
    {"delta-net/state-read-again", delta_net, 48, 1, STATE_READ_AGAIN},
    {"delta-net/entry-copied", delta_net, 48, 1, ENTRY_COPIED},
    {"delta-net/shifted", delta_net, 48, 1, SHIFTED},
    {"mamba-2", mamba_2, 128, 1},
    {"mamba-2/three-sequences", mamba_2, 128, 3},
    {"mamba-2/observed", mamba_2, 128, 1, OBSERVED},
    {"mamba-2/shifted", mamba_2, 128, 1, SHIFTED},
    {"rwkv-7", rwkv_7, 64, 1},
    {"rwkv-7/three-sequences", rwkv_7, 64, 3},
};

static void build_layer(Graph *g, const void *params) {
    const Layer *p = params;
    p->build(g, p, indices(g, I32, DIMS(p->sequences), ENTRIES), token_counts[g->step]);
    end_with_filler(g);
}

void add_carried_cases() {
    FOR_EACH(Layer, row, layers) {
        add_case((Case){.build = build_layer, PARAMS(*row), F32_LIMIT, ALIASED | row->flags, COUNT(token_counts)},
                 "fusion/carried/%s", row->name);
    }
}
