// Flash attention, over caches laid out as the hosts lay them out.
#include "cases.h"

#include <math.h>

typedef enum Mask {
    NO_MASK,
    CAUSAL,
    SPARSE,      // Each token sees a few scattered keys, as when many sequences share a cache.
    LATE_WINDOW, // Whole blocks are hidden before any key is seen, so the running maximum starts at minus infinity.
    EARLY_KEYS,  // Whole blocks are hidden after the last key seen, as in a cache that is padded.
    BIASED,      // Finite values, different for each head.
} Mask;

typedef struct Attention {
    int size, groups, ratio, tokens, keys;
    Mask mask;
    Type k_type, v_type;
    const char *note;
    int v_size, sequences;
    bool sinks, shared_mask;
    float max_bias, softcap;
    float q_gain, k_gain; // The scale undoes these, so the scores stay moderate.
    float sharpness;
    unsigned flags;
} Attention;

static const Attention attentions[] = {
    {64, 3, 3, 1, 256, CAUSAL, F16, F16, .flags = SAMPLE},
    {64, 3, 3, 2, 113, CAUSAL, F16, F16},
    {64, 3, 3, 7, 1024, SPARSE, F16, F16},
    {64, 3, 3, 35, 256, CAUSAL, F16, F16, .flags = SAMPLE},
    {64, 1, 3, 200, 256, CAUSAL, F16, F16},
    {64, 2, 1, 1, 1, NO_MASK, F16, F16},
    {64, 2, 1, 35, 1, NO_MASK, F16, F16},
    {64, 2, 1, 1, 113, NO_MASK, F16, F16},
    {64, 2, 1, 35, 113, NO_MASK, F16, F16},
    {64, 1, 8, 1, 5000, CAUSAL, F16, F16},
    {64, 1, 8, 7, 256, BIASED, F16, F16},
    {128, 2, 4, 1, 256, CAUSAL, F16, F16, .flags = SAMPLE},
    {128, 2, 4, 1, 1024, LATE_WINDOW, F16, F16},
    {128, 2, 4, 1, 1024, EARLY_KEYS, F16, F16},
    {128, 2, 4, 1, 5000, SPARSE, F16, F16},
    {128, 2, 4, 2, 1024, BIASED, F16, F16},
    {128, 2, 4, 7, 113, CAUSAL, F16, F16},
    {128, 1, 4, 35, 1024, LATE_WINDOW, F16, F16, .flags = SAMPLE},
    {128, 1, 4, 35, 1024, EARLY_KEYS, F16, F16},
    {128, 1, 4, 35, 1024, SPARSE, F16, F16},
    {128, 1, 4, 35, 113, BIASED, F16, F16},
    {128, 1, 1, 200, 256, CAUSAL, F16, F16},

    {40, 2, 1, 1, 113, CAUSAL, F16, F16},
    {40, 2, 1, 35, 113, NO_MASK, F16, F16},
    {80, 2, 4, 2, 256, CAUSAL, F16, F16},
    {80, 1, 4, 35, 113, CAUSAL, F16, F16},
    {96, 2, 3, 1, 256, CAUSAL, F16, F16},
    {96, 1, 3, 35, 113, CAUSAL, F16, F16},
    {256, 1, 8, 1, 256, CAUSAL, F16, F16},
    {256, 1, 1, 35, 113, CAUSAL, F16, F16, .flags = SAMPLE},
    {192, 2, 1, 1, 256, CAUSAL, F16, F16, "/v128", .v_size = 128},
    {192, 2, 1, 35, 113, CAUSAL, F16, F16, "/v128", .v_size = 128},
    {64, 1, 4, 7, 113, CAUSAL, F16, F16, "/v128", .v_size = 128},

    {64, 3, 3, 1, 256, SPARSE, F16, F16, "/sequences", .sequences = 3},
    {64, 1, 3, 35, 113, SPARSE, F16, F16, "/sequences", .sequences = 2},
    {64, 3, 3, 2, 256, SPARSE, F16, F16, "/shared-mask", .sequences = 3, .shared_mask = true},
    {64, 1, 8, 1, 1024, CAUSAL, F16, F16, "/sinks", .sinks = true},
    {64, 1, 8, 35, 113, CAUSAL, F16, F16, "/sinks", .sinks = true},
    {64, 4, 3, 1, 256, BIASED, F16, F16, "/alibi", .max_bias = 8},
    {64, 2, 3, 35, 113, BIASED, F16, F16, "/alibi", .max_bias = 8},
    {128, 2, 4, 1, 256, BIASED, F16, F16, "/softcap", .softcap = 1.5F},
    {128, 1, 4, 35, 113, CAUSAL, F16, F16, "/softcap", .softcap = 1.5F},
    {64, 3, 3, 1, 1024, CAUSAL, F16, F16, "/sharp", .sharpness = 6},
    {64, 1, 3, 35, 256, CAUSAL, F16, F16, "/sharp", .sharpness = 6},
    {64, 3, 3, 1, 256, CAUSAL, F16, F16, "/huge-q", .q_gain = 1e6F, .flags = KILN_ONLY},
    {64, 1, 3, 35, 256, CAUSAL, F16, F16, "/huge-q", .q_gain = 1e6F, .flags = KILN_ONLY},
    {64, 1, 3, 35, 256, CAUSAL, F16, F16, "/huge-q-tiny-k", .q_gain = 2e5F, .k_gain = 5e-6F, .flags = KILN_ONLY},
    {64, 1, 3, 35, 256, CAUSAL, F16, F16, "/huge-dots", .q_gain = 1e3F, .k_gain = 1e3F},

    {64, 2, 4, 1, 256, CAUSAL, F32, F32},
    {64, 1, 4, 35, 113, CAUSAL, F32, F32},
    {128, 2, 4, 1, 1024, CAUSAL, Q8_0, Q8_0, .flags = SAMPLE},
    {128, 1, 4, 35, 113, CAUSAL, Q8_0, Q8_0},
    {64, 2, 4, 2, 113, CAUSAL, Q4_0, Q4_0},
    {64, 1, 4, 35, 256, CAUSAL, Q4_0, Q4_0, .flags = SAMPLE},
    {96, 2, 3, 7, 256, SPARSE, Q8_0, Q4_0},
    {64, 2, 4, 1, 256, CAUSAL, Q8_0, F16},

    {128, 8, 4, 1, 5000, CAUSAL, F16, F16, .flags = LARGE},
    {128, 2, 4, 1, 70000, CAUSAL, F16, F16, .flags = LARGE},
    {64, 8, 4, 512, 512, CAUSAL, F16, F16, .flags = LARGE},
    {80, 8, 4, 512, 512, CAUSAL, F16, F16, .flags = LARGE},
    {128, 8, 4, 512, 512, CAUSAL, F16, F16, .flags = LARGE | SAMPLE},
    {64, 8, 4, 512, 1300, CAUSAL, F16, F16, .flags = LARGE},
    {80, 8, 4, 512, 1300, CAUSAL, F16, F16, .flags = LARGE},
    {128, 8, 4, 512, 1300, CAUSAL, F16, F16, .flags = LARGE},
    {128, 8, 4, 512, 512, CAUSAL, Q8_0, Q8_0, .flags = LARGE},
    {64, 8, 4, 512, 512, CAUSAL, F16, F16, "/sinks", .sinks = true, .flags = LARGE},
    {256, 4, 2, 512, 512, CAUSAL, F16, F16, .flags = LARGE},
    {256, 2, 4, 100, 4000, CAUSAL, Q8_0, Q8_0, .flags = LARGE},
    {160, 8, 1, 600, 600, NO_MASK, F16, F16, .flags = LARGE},
    {192, 16, 1, 300, 512, CAUSAL, F16, F16, "/v128", .v_size = 128, .flags = LARGE},
    {128, 8, 4, 16, 8192, LATE_WINDOW, F16, F16, "/sinks", .sinks = true, .flags = LARGE},
    {576, 1, 20, 1, 256, EARLY_KEYS, F16, F16, "/v512", .v_size = 512, .flags = LARGE},
    {576, 1, 128, 1, 5000, CAUSAL, F16, F16, "/v512", .v_size = 512, .flags = LARGE},
    {576, 1, 16, 70, 256, CAUSAL, F16, F16, "/v512", .v_size = 512, .flags = LARGE | SAMPLE},
    {576, 1, 16, 2, 1024, SPARSE, Q8_0, Q8_0, "/v512-sequences", .v_size = 512, .sequences = 3, .flags = LARGE},
    {512, 2, 4, 35, 113, BIASED, F16, F16, "/softcap", .softcap = 1.5F, .flags = LARGE},
    {320, 1, 32, 7, 512, CAUSAL, F16, F16, "/v256", .v_size = 256, .flags = LARGE},
    {64, 8, 1, 1500, 1536, NO_MASK, F16, F16, .flags = LARGE},
    {128, 1, 4, 200, 5000, CAUSAL, F16, F16, .flags = LARGE},
    {128, 8, 4, 1, 9000, CAUSAL, Q8_0, Q8_0, .flags = LARGE},
    {96, 7, 2, 3, 8192, SPARSE, Q4_0, Q8_0, .flags = LARGE},
    {64, 8, 8, 2, 8192, LATE_WINDOW, F16, Q4_0, .flags = LARGE},
    {128, 2, 8, 200, 1024, LATE_WINDOW, Q8_0, Q8_0, .flags = LARGE},
    {64, 2, 1, 1500, 1536, NO_MASK, F16, F16, .flags = LARGE},
    {256, 2, 4, 200, 1024, CAUSAL, F16, F16, .flags = LARGE},
    {128, 8, 4, 1, 1024, SPARSE, F16, F16, "/sequences", .sequences = 8, .flags = LARGE},
    {128, 8, 4, 1, 512, EARLY_KEYS, F16, F16, "/sequences", .sequences = 20, .flags = LARGE},
    {128, 3, 4, 128, 70000, LATE_WINDOW, Q8_0, Q4_0, "/sinks", .sinks = true, .flags = LARGE},
    {64, 2, 8, 64, 128, CAUSAL, Q8_0, F16, "/sequences", .sequences = 2, .flags = LARGE},
};

static float mask_value(Graph *g, const Attention *p, int64_t token, int64_t key) {
    int64_t newest = p->keys - p->tokens + token;
    bool seen = key <= newest;
    if (p->mask == SPARSE) {
        seen = key == newest || random_below(&g->random, 40) == 0;
    } else if (p->mask == LATE_WINDOW) {
        seen = seen && key > newest - 100;
    } else if (p->mask == EARLY_KEYS) {
        seen = key <= token + 20;
    }
    return !seen ? -INFINITY : p->mask == BIASED ? random_between(&g->random, -6, 0) : 0;
}

static Tensor *build_mask(Graph *g, const Attention *p) {
    int64_t planes = p->mask == BIASED && p->max_bias == 0 ? p->ratio : 1;
    Tensor *mask = input(g, F16, DIMS(p->keys, p->tokens, planes, p->shared_mask ? 1 : p->sequences));
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        set_element(mask, i, mask_value(g, p, i / p->keys % p->tokens, i % p->keys));
    }
    return mask;
}

// The first keys of a longer cache, in which the heads of one key lie together.
static Tensor *build_cache(Graph *g, const Attention *p, Type type, int size, float amplitude) {
    Tensor *cache = kept(g, STATE, type, DIMS(size, p->groups, p->keys + 3, p->sequences), -amplitude, amplitude);
    Tensor *used = ggml_view_4d(g->ctx, cache, size, p->groups, p->keys, cache->ne[3], cache->nb[1], cache->nb[2],
                                cache->nb[3], 0);
    return ggml_permute(g->ctx, used, 0, 2, 1, 3);
}

static float or_one(float value) { return value != 0 ? value : 1; }

static void build_attention(Graph *g, const void *params) {
    const Attention *p = params;
    int64_t heads = (int64_t)p->groups * p->ratio;
    float q_amplitude = 4 * or_one(p->q_gain);
    float scale = or_one(p->sharpness) / (sqrtf((float)p->size) * or_one(p->q_gain) * or_one(p->k_gain));
    Tensor *q = operand(g, F32, DIMS(p->size, p->tokens, heads, p->sequences), PERMUTED);
    within(g, q, -q_amplitude, q_amplitude);
    Tensor *k = build_cache(g, p, p->k_type, p->size, or_one(p->k_gain));
    Tensor *v = build_cache(g, p, p->v_type, p->v_size ? p->v_size : p->size, 1);
    Tensor *mask = p->mask == NO_MASK ? nullptr : build_mask(g, p);
    Tensor *sinks = p->sinks ? within(g, input(g, F32, DIMS(heads)), 2, 9) : nullptr;
    Tensor *y = ggml_flash_attn_ext(g->ctx, q, k, v, mask, scale, p->max_bias, p->softcap);
    ggml_flash_attn_ext_add_sinks(y, sinks);
    ggml_flash_attn_ext_set_prec(y, GGML_PREC_F32);
    expect(g, y);
}

void add_attention_cases() {
    static const char *const masks[] = {"unmasked", "causal", "sparse", "late-window", "early-keys", "biased"};
    FOR_EACH(Attention, row, attentions) {
        add_case((Case){.build = build_attention, PARAMS(*row), ATTENTION_LIMIT, row->flags},
                 "attention/%s-%s/d%d-h%dx%d-t%d-n%d/%s%s", ggml_type_name(row->k_type), ggml_type_name(row->v_type),
                 row->size, row->groups, row->ratio, row->tokens, row->keys, masks[row->mask],
                 row->note ? row->note : "");
    }
}
