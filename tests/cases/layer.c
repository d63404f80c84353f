// Whole transformer layers with a cache, node for node in the order that llama.cpp gives them.
#include "architecture.h"

#include <math.h>

enum { KEY_PADDING = 256 };

typedef enum Twist {
    PLAIN,
    UNFLASHED,     // Attention as two products and a softmax, over a transposed V cache.
    LAST,          // Only the final token goes on after attention.
    NO_OUTPUTS,    // None does, which leaves empty tensors.
    SECTIONS,      // Rope has four positions for each token.
    FACTORS,       // Rope has frequency factors and YaRN.
    NORMED_VALUES, // As Gemma 4 has them.
    MIXED,         // Heads go through Hadamard transforms, as they do around a quantized cache.
    OBSERVED,      // Results that are usually fused away are outputs.
    REREAD,        // They have a second reader.
    SHARED_CACHE,  // The tokens belong to different sequences in one cache.
} Twist;

typedef enum Rope { WHOLE_ROPE, NO_ROPE, HALF_ROPE, ROPE_BEFORE_NORM } Rope;

typedef struct Layer {
    const char *name;
    const Architecture *arch;
    Formats formats;
    int64_t tokens; // For each stream.
    int64_t past;   // Keys in the cache before the first step.
    int steps;
    Twist twist;
    unsigned flags;
    int64_t streams;          // Sequences that each have their own cache.
    enum ggml_type caches[2]; // Of keys and values; F16 unless given.
    Rope rope;
    bool scaled, sharpened; // After their rope the queries are multiplied by a constant, or by a number for each token.
} Layer;

static const Architecture narrow_heads = {"narrow-heads", "llama", 256, 96, 16, 16, 256, GGML_ROPE_TYPE_NORMAL};

static const Layer layers[] = {
    {"decode", &llama, {Q4_K, Q6_K, Q6_K}, 1, 0, 4, .flags = SAMPLE},
    {"decode-past-256", &llama, {Q4_K, Q6_K, Q6_K}, 1, 254, 4},
    {"3-tokens", &llama, {Q4_K, Q6_K, Q6_K}, 3, 251, 3},
    {"40-tokens", &llama, {Q4_K, Q6_K, Q6_K}, 40, 0, 2, .flags = SAMPLE},
    {"200-tokens", &llama, {Q4_K, Q6_K, Q6_K}, 200, 100, 1},
    {"decode", &llama, {F16, F16, F16}, 1, 600, 3},
    {"40-tokens", &llama, {F16, F16, F16}, 40, 230, 1},
    {"decode", &qwen2, {Q4_0, Q4_0, Q4_0}, 1, 255, 3},
    {"3-tokens", &qwen2, {Q4_0, Q4_0, Q4_0}, 3, 9, 2},
    {"40-tokens", &qwen2, {Q4_0, Q4_0, Q4_0}, 40, 9, 1},
    {"200-tokens", &qwen2, {Q4_0, Q4_0, Q4_0}, 200, 0, 1},
    {"decode", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 255, 3, .flags = SAMPLE},
    {"3-tokens", &qwen3, {Q8_0, Q8_0, Q8_0}, 3, 9, 2},
    {"40-tokens", &qwen3, {Q8_0, Q8_0, Q8_0}, 40, 9, 1},
    {"200-tokens", &qwen3, {Q8_0, Q8_0, Q8_0}, 200, 0, 1},
    {"decode", &smollm2, {Q5_0, Q8_0, Q4_K}, 1, 30, 2},

    {"decode-unflashed", &llama, {Q4_K, Q6_K, Q6_K}, 1, 255, 3, UNFLASHED},
    {"40-tokens-unflashed", &llama, {Q4_K, Q6_K, Q6_K}, 40, 9, 1, UNFLASHED},
    {"3-tokens-unflashed", &qwen3, {Q8_0, Q8_0, Q8_0}, 3, 9, 2, UNFLASHED},
    {"decode-last", &llama, {Q4_K, Q6_K, Q6_K}, 1, 9, 2, LAST},
    {"40-tokens-last", &llama, {Q4_K, Q6_K, Q6_K}, 40, 9, 1, LAST},
    {"40-tokens-no-outputs", &llama, {Q4_K, Q6_K, Q6_K}, 40, 9, 1, NO_OUTPUTS},
    {"decode-factors", &llama, {Q4_K, Q6_K, Q6_K}, 1, 200, 2, FACTORS},
    {"decode-normed-values", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 200, 2, NORMED_VALUES},
    {"3-tokens-normed-values", &qwen3, {Q8_0, Q8_0, Q8_0}, 3, 9, 1, NORMED_VALUES},
    {"decode-scaled", &llama, {Q4_K, Q6_K, Q6_K}, 1, 200, 2, .scaled = true},
    {"3-tokens-scaled", &llama, {Q4_K, Q6_K, Q6_K}, 3, 200, 1, .scaled = true},
    {"40-tokens-factors", &qwen2, {Q4_0, Q4_0, Q4_0}, 40, 200, 1, FACTORS},
    {"decode-sections", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 9, 2, SECTIONS},
    {"3-tokens-sections", &qwen3, {Q8_0, Q8_0, Q8_0}, 3, 9, 1, SECTIONS},
    {"decode-observed", &llama, {Q4_K, Q6_K, Q6_K}, 1, 9, 2, OBSERVED},
    {"40-tokens-observed", &qwen3, {Q8_0, Q8_0, Q8_0}, 40, 9, 1, OBSERVED},
    {"decode-reread", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 9, 2, REREAD},
    {"40-tokens-reread", &llama, {Q4_K, Q6_K, Q6_K}, 40, 9, 1, REREAD},
    {"shared-cache", &llama, {Q4_K, Q6_K, Q6_K}, 3, 251, 3, SHARED_CACHE},
    {"3-streams", &llama, {Q4_K, Q6_K, Q6_K}, 1, 255, 3, .streams = 3},
    {"2-streams-of-20", &qwen3, {Q8_0, Q8_0, Q8_0}, 20, 9, 1, .streams = 2},
    {"decode-quantized-cache", &llama, {Q4_K, Q6_K, Q6_K}, 1, 30, 2, .caches = {Q8_0, Q8_0}},
    {"decode-mixed", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 30, 2, MIXED, .caches = {Q8_0, Q8_0}},
    {"40-tokens-mixed", &llama, {Q4_K, Q6_K, Q6_K}, 40, 30, 1, MIXED, .caches = {Q8_0, Q8_0}},
    {"decode-mixed-f16-cache", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 30, 2, MIXED},
    {"40-tokens-quantized-cache", &llama, {Q4_K, Q6_K, Q6_K}, 40, 30, 1, .caches = {Q8_0, Q8_0}},
    {"decode-scaled-mixed", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 30, 1, MIXED, .scaled = true},
    {"decode-half-rope-mixed", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 30, 1, MIXED, .rope = HALF_ROPE},
    {"decode-no-rope", &llama, {Q4_K, Q6_K, Q6_K}, 1, 30, 2, .rope = NO_ROPE},
    {"3-streams-no-rope", &llama, {Q4_K, Q6_K, Q6_K}, 1, 30, 1, .streams = 3, .caches = {Q8_0}, .rope = NO_ROPE},
    {"decode-no-rope", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 30, 1, .rope = NO_ROPE},
    {"decode-rope-first", &qwen3, {Q8_0, Q8_0, Q8_0}, 1, 30, 1, .rope = ROPE_BEFORE_NORM},
    {"decode-sharpened", &llama, {Q4_K, Q6_K, Q6_K}, 1, 30, 1, .sharpened = true},
    {"3-streams-sharpened", &llama, {Q4_K, Q6_K, Q6_K}, 1, 30, 1, .streams = 3, .sharpened = true},

    {"decode", &wide_llama, {Q4_K, Q6_K, Q6_K}, 1, 1022, 4, .flags = LARGE},
    {"decode-deep", &wide_llama, {Q4_K, Q6_K, Q6_K}, 1, 9000, 2, .flags = LARGE},
    {"decode-deep-mixed", &wide_llama, {Q4_K, Q6_K, Q6_K}, 1, 9000, 2, MIXED, LARGE, .caches = {Q8_0, Q8_0}},
    {"decode-quantized-keys", &wide_llama, {Q4_K, Q6_K, Q6_K}, 1, 700, 2, .flags = LARGE, .caches = {Q8_0}},
    {"decode-coarse-caches", &wide_llama, {Q4_K, Q6_K, Q6_K}, 1, 700, 2, .flags = LARGE, .caches = {Q5_1, Q5_0}},
    {"decode-odd-blocks", &narrow_heads, {F32, F32, F32}, 1, 200, 2, .flags = LARGE, .caches = {Q8_0, GGML_TYPE_MXFP4}},
    {"3-tokens-quantized-cache", &wide_llama, {Q8_0, Q8_0, Q8_0}, 3, 700, 2, .flags = LARGE, .caches = {Q8_0, Q8_0}},
    {"3-tokens", &wide_llama, {Q8_0, Q8_0, Q8_0}, 3, 300, 2, .flags = LARGE},
    {"128-tokens", &wide_llama, {Q4_K, Q6_K, Q4_K}, 128, 0, 1, .flags = LARGE},
    {"512-tokens", &smollm2, {Q8_0, Q8_0, Q8_0}, 512, 0, 2, .flags = LARGE},
};

typedef struct Batch {
    Graph *g;
    const Layer *layer;
    int64_t streams, tokens; // The tokens of all streams.
    int64_t first;           // The cell that the first token of each stream writes.
    int64_t keys, capacity;
    Tensor *positions, *factors;
    Tensor *inner[4]; // Results that a fusion would like to leave unwritten.
} Batch;

static int64_t cell_of(const Batch *b, int64_t token) { return b->first + token % b->layer->tokens; }

static int64_t stream_of(const Batch *b, int64_t token) { return token / b->layer->tokens; }

static Tensor *build_positions(const Batch *b) {
    Tensor *positions = input(b->g, I32, DIMS(b->tokens * (b->layer->twist == SECTIONS ? 4 : 1)));
    for (int64_t t = 0; t < positions->ne[0]; t++) {
        set_element(positions, t, (double)(cell_of(b, t) + 5 * stream_of(b, t)));
    }
    return positions;
}

static Tensor *build_mask(const Batch *b) {
    const Layer *p = b->layer;
    Tensor *mask = input(b->g, F32, DIMS(b->keys, p->tokens, 1, b->streams));
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        int64_t age = cell_of(b, i / b->keys) - i % b->keys;
        bool seen = age >= 0 && (p->twist != SHARED_CACHE || age % p->tokens == 0);
        set_element(mask, i, seen ? 0 : -INFINITY);
    }
    return mask;
}

static Tensor *normed(const Batch *b, Tensor *x) { return rms_normed(b->g, x, 1e-5F); }

static Tensor *project_heads(const Batch *b, Type type, Tensor *x, int64_t heads) {
    const Architecture *arch = b->layer->arch;
    Tensor *y = project(b->g, type, x, arch->head_size * heads);
    if (arch->biases) {
        y = biased(b->g, y);
    }
    return ggml_reshape_3d(b->g->ctx, y, arch->head_size, heads, b->tokens);
}

static Tensor *turned(const Batch *b, Tensor *x) {
    const Layer *p = b->layer;
    bool yarn = b->factors != nullptr;
    if (p->twist == SECTIONS) {
        return ggml_rope_multi(b->g->ctx, x, b->positions, nullptr, 64, (int[]){11, 11, 10, 0}, GGML_ROPE_TYPE_IMROPE,
                               4096, 5e4F, 1, 0, 1, 32, 1);
    }
    return ggml_rope_ext(b->g->ctx, x, b->positions, b->factors, (int)x->ne[0] / (p->rope == HALF_ROPE ? 2 : 1),
                         p->arch->rope_mode, 4096, 5e4F, yarn ? 0.25F : 1, yarn ? 1 : 0, 1, 32, 1);
}

static Tensor *rotate(const Batch *b, Tensor *x) {
    const Layer *p = b->layer;
    if (p->rope == ROPE_BEFORE_NORM) {
        return normed(b, turned(b, x));
    }
    x = p->arch->head_norms ? normed(b, x) : x;
    return p->rope == NO_ROPE ? x : turned(b, x);
}

static Tensor *new_cache(const Batch *b, enum ggml_type type) {
    const Layer *p = b->layer;
    int64_t width = p->arch->head_size * p->arch->groups;
    return kept(b->g, STATE, type ? type : F16, DIMS(width, b->capacity, b->streams), -1.5F, 1.5F);
}

// Returns the view that attention reads. As in the hosts, no edge leads from it to the write.
static Tensor *write_cache(const Batch *b, Tensor *x, enum ggml_type type) {
    struct ggml_context *ctx = b->g->ctx;
    Tensor *cache = new_cache(b, type);
    Tensor *cells = input(b->g, I64, DIMS(b->tokens));
    for (int64_t t = 0; t < b->tokens; t++) {
        set_element(cells, t, (double)(stream_of(b, t) * b->capacity + cell_of(b, t)));
    }
    Tensor *all_cells = b->streams > 1 ? ggml_reshape_2d(ctx, cache, cache->ne[0], b->capacity * b->streams) : cache;
    expect(b->g, ggml_set_rows(ctx, all_cells, ggml_view_2d(ctx, x, cache->ne[0], b->tokens, x->nb[2], 0), cells));
    return ggml_view_4d(ctx, cache, x->ne[0], x->ne[1], b->keys, b->streams, ggml_row_size(cache->type, x->ne[0]),
                        cache->nb[1], cache->nb[2], 0);
}

// Stores one element at a time, so that the keys of each channel lie together. For one stream only.
static Tensor *write_transposed_cache(const Batch *b, Tensor *x) {
    struct ggml_context *ctx = b->g->ctx;
    Tensor *cache = new_cache(b, F16);
    int64_t count = ggml_nelements(x);
    Tensor *cells = input(b->g, I64, DIMS(count));
    for (int64_t i = 0; i < count; i++) {
        set_element(cells, i, (double)(i % cache->ne[0] * b->capacity + cell_of(b, i / cache->ne[0])));
    }
    expect(b->g, ggml_set_rows(ctx, ggml_reshape_2d(ctx, cache, 1, ggml_nelements(cache)),
                               ggml_reshape_2d(ctx, x, 1, count), cells));
    size_t channel = ggml_row_size(cache->type, b->capacity);
    return ggml_view_3d(ctx, cache, b->keys, x->ne[1], x->ne[0], channel * x->ne[0], channel, 0);
}

static Tensor *attend(const Batch *b, Tensor *q, Tensor *k, Tensor *v) {
    struct ggml_context *ctx = b->g->ctx;
    bool flash = b->layer->twist != UNFLASHED;
    int64_t width = q->ne[0] * q->ne[1];
    float scale = 1 / sqrtf((float)q->ne[0]);
    k = ggml_permute(ctx, write_cache(b, k, b->layer->caches[0]), 0, 2, 1, 3);
    v = ggml_permute(ctx, flash ? write_cache(b, v, b->layer->caches[1]) : write_transposed_cache(b, v), 0, 2, 1, 3);
    q = ggml_view_4d(ctx, q, q->ne[0], q->ne[1], b->layer->tokens, b->streams, q->nb[1], q->nb[2],
                     q->nb[3] / b->streams, 0);
    q = ggml_permute(ctx, q, 0, 2, 1, 3);
    if (flash) {
        Tensor *y = ggml_flash_attn_ext(ctx, q, k, v, ggml_cast(ctx, build_mask(b), F16), scale, 0, 0);
        ggml_flash_attn_ext_set_prec(y, GGML_PREC_F32);
        return ggml_reshape_2d(ctx, y, width, b->tokens);
    }
    Tensor *scores = ggml_mul_mat(ctx, k, q);
    ggml_mul_mat_set_prec(scores, GGML_PREC_F32);
    Tensor *y = ggml_mul_mat(ctx, v, ggml_soft_max_ext(ctx, scores, build_mask(b), scale, 0));
    return ggml_cont_2d(ctx, ggml_permute(ctx, y, 0, 2, 1, 3), width, b->tokens);
}

static Tensor *mixed(const Batch *b, Tensor *x, int64_t length) {
    if (b->layer->twist != MIXED) {
        return x;
    }
    struct ggml_context *ctx = b->g->ctx;
    Tensor *hadamard = input(b->g, F32, DIMS(length, length));
    for (int64_t i = 0; i < length * length; i++) {
        set_element(hadamard, i, (__builtin_parityll(i / length & i % length) ? -1 : 1) / sqrt((double)length));
    }
    Tensor *y = ggml_mul_mat(ctx, hadamard, ggml_reshape_2d(ctx, x, length, ggml_nelements(x) / length));
    ggml_mul_mat_set_hint(y, GGML_HINT_SRC0_IS_HADAMARD);
    return ggml_reshape_3d(ctx, y, x->ne[0], x->ne[1], x->ne[2]);
}

static Tensor *attention_block(Batch *b, Tensor *x) {
    const Layer *p = b->layer;
    Tensor *n = normed(b, x);
    Tensor *q = rotate(b, project_heads(b, p->formats.main, n, p->arch->heads));
    q = p->sharpened ? ggml_mul(b->g->ctx, q, within(b->g, input(b->g, F32, DIMS(1, 1, b->tokens)), 1.2F, 2)) : q;
    q = mixed(b, p->scaled ? ggml_scale(b->g->ctx, q, 1.5F) : q, p->arch->head_size);
    Tensor *v = mixed(b, project_heads(b, p->formats.value, n, p->arch->groups), 64);
    v = p->twist == NORMED_VALUES ? ggml_rms_norm(b->g->ctx, v, 0.5F) : v;
    Tensor *unrotated = project_heads(b, p->formats.main, n, p->arch->groups);
    Tensor *k = mixed(b, rotate(b, unrotated), p->arch->head_size);
    schedule(b->g, q);
    schedule(b->g, v);
    schedule(b->g, k);
    Tensor *y = project(b->g, p->formats.main, mixed(b, attend(b, q, k, v), 64), p->arch->width);
    b->inner[0] = unrotated;
    b->inner[1] = k;
    b->inner[2] = v;
    b->inner[3] = y;
    return y;
}

static Tensor *feed_forward_block(const Batch *b, Tensor *x) {
    const Layer *p = b->layer;
    Tensor *n = normed(b, x);
    Tensor *gate = project(b->g, p->formats.main, n, p->arch->hidden);
    Tensor *up = project(b->g, p->formats.main, n, p->arch->hidden);
    return project(b->g, p->formats.down, ggml_swiglu_split(b->g->ctx, gate, up), p->arch->width);
}

static void build_layer(Graph *g, const void *params) {
    const Layer *p = params;
    Batch b = {g, p, .streams = p->streams ? p->streams : 1, .first = p->past + g->step * p->tokens};
    b.tokens = p->tokens * b.streams;
    b.keys = GGML_PAD(b.first + p->tokens, KEY_PADDING);
    b.capacity = GGML_PAD(p->past + p->steps * p->tokens, KEY_PADDING) + KEY_PADDING;
    b.positions = build_positions(&b);
    b.factors = p->twist == FACTORS ? kept(g, WEIGHT, F32, DIMS(p->arch->head_size / 2), 1, 8) : nullptr;

    // A small input keeps the residual from drowning what attention adds.
    Tensor *x = within(g, input(g, F32, DIMS(p->arch->width, b.tokens)), -0.05F, 0.05F);
    Tensor *attended = attention_block(&b, x);
    if (p->twist == LAST || p->twist == NO_OUTPUTS) {
        Tensor *wanted = input(g, I32, DIMS(1));
        set_element(wanted, 0, (double)(b.tokens - 1));
        wanted = p->twist == LAST ? wanted : ggml_view_1d(g->ctx, wanted, 0, 0);
        attended = ggml_get_rows(g->ctx, attended, wanted);
        x = ggml_get_rows(g->ctx, x, wanted);
    }
    Tensor *r = ggml_add(g->ctx, attended, x);
    expect(g, ggml_add(g->ctx, feed_forward_block(&b, r), r));
    for (size_t i = 0; i < COUNT(b.inner) && (p->twist == OBSERVED || p->twist == REREAD); i++) {
        expect(g, p->twist == OBSERVED ? b.inner[i] : ggml_neg(g->ctx, b.inner[i]));
    }
    end_with_filler(g);
}

void add_layer_cases() {
    FOR_EACH(Layer, row, layers) {
        // Five products and attention follow one another, and the gate doubles the relative error before it.
        double limit = fmax(10 * product_limit(row->formats.main), ATTENTION_LIMIT);
        add_case((Case){.build = build_layer, PARAMS(*row), limit, ALIASED | row->flags, row->steps},
                 "fusion/layer/%s/%s/%s", row->arch->name, ggml_type_name(row->formats.main), row->name);
    }
}
