// Short sequences that Kiln fuses, and near misses that it must not fuse wrongly.
#include "cases.h"

enum { WIDTH = 256, HIDDEN = 512 };

static const int token_counts[] = {1, 3, 40, 200};

typedef struct Fusion {
    const char *name;
    void (*build)(Graph *g, Tensor *x, Type type);
    Type type;
    int depth; // How many products follow one another; their errors add up.
    int steps; // How many of the token counts to run. Zero means all.
    unsigned flags;
} Fusion;

// The eps is large enough to show if it is dropped.
static Tensor *normed(Graph *g, Tensor *x) { return rms_normed(g, x, 0.1F); }

static Tensor *layer_normed(Graph *g, Tensor *x) {
    return biased(g, ggml_mul(g->ctx, ggml_norm(g->ctx, x, 0.1F), gain(g, x->ne[0])));
}

// Copies into the middle of a flat F16 cache, as whisper.cpp does.
static void append_to_cache(Graph *g, Tensor *x) {
    Tensor *cache = kept(g, STATE, F16, DIMS(WIDTH, 201), -1, 1);
    expect(g, ggml_cpy(g->ctx, x, ggml_view_1d(g->ctx, cache, ggml_nelements(x), ggml_row_size(F16, WIDTH))));
}

static Tensor *like(Graph *g, const Tensor *x) { return input(g, F32, x->ne); }

static void norm_gain(Graph *g, Tensor *x, Type) { expect(g, normed(g, x)); }

static void layer_norm_product(Graph *g, Tensor *x, Type type) {
    Tensor *n = layer_normed(g, x);
    expect(g, ggml_gelu(g->ctx, biased(g, project(g, type, n, HIDDEN))));
}

static void norm_product(Graph *g, Tensor *x, Type type) { expect(g, project(g, type, normed(g, x), 77)); }

// A model's last norm is its embedding output.
static void norm_is_output(Graph *g, Tensor *x, Type type) {
    Tensor *n = normed(g, x);
    expect(g, n);
    expect(g, project(g, type, n, 77));
}

static void norm_read_twice(Graph *g, Tensor *x, Type type) {
    Tensor *n = normed(g, x);
    expect(g, ggml_add(g->ctx, project(g, type, n, WIDTH), n));
}

// This multiplier differs for each token, so it is no gain.
static void norm_times_input(Graph *g, Tensor *x, Type type) {
    expect(g, project(g, type, ggml_mul(g->ctx, like(g, x), ggml_rms_norm(g->ctx, x, 0.1F)), 77));
}

static void qkv(Graph *g, Tensor *x, Type type) {
    Tensor *n = normed(g, x);
    expect(g, biased(g, project(g, type, n, WIDTH)));
    expect(g, biased(g, project(g, Q6_K, n, 48)));
    expect(g, biased(g, project(g, Q8_0, n, 73)));
}

// The smallest graph in which each of three matrices has a step of its own.
static void three_biased_products(Graph *g, Tensor *x, Type type) {
    for (int i = 0; i < 3; i++) {
        expect(g, biased(g, project(g, type, x, WIDTH)));
    }
}

// Intel's CPU compiler cannot vectorize the one-token kernel for this.
static void biased_gate_and_up(Graph *g, Tensor *x, Type type) {
    Tensor *gate = biased(g, ggml_mul_mat(g->ctx, kept(g, STATE, type, DIMS(WIDTH, 32), -0.1F, 0.1F), x));
    Tensor *up = biased(g, ggml_mul_mat(g->ctx, kept(g, STATE, type, DIMS(WIDTH, 32), -0.1F, 0.1F), x));
    expect(g, biased(g, ggml_swiglu_split(g->ctx, gate, up)));
}

// Each product dies before the next, so the allocator gives all three one address.
static void siblings_share_address(Graph *g, Tensor *x, Type type) {
    Tensor *n = normed(g, x);
    for (int i = 0; i < 3; i++) {
        append_to_cache(g, ggml_scale(g->ctx, project(g, type, n, WIDTH), 0.5F + (float)i));
    }
}

static void whisper_qkv(Graph *g, Tensor *x, Type type) {
    Tensor *n = layer_normed(g, x);
    append_to_cache(g, ggml_scale(g->ctx, project(g, type, n, WIDTH), 0.35F));
    append_to_cache(g, biased(g, project(g, type, n, WIDTH)));
    expect(g, ggml_scale(g->ctx, biased(g, project(g, type, n, WIDTH)), 0.35F));
}

// The second product's input is overwritten in place after the first has read it.
static void input_changes_between(Graph *g, Tensor *x, Type type) {
    Tensor *n = normed(g, x);
    expect(g, project(g, type, n, 77));
    expect(g, project(g, type, ggml_scale_bias_inplace(g->ctx, n, -2, 0.5F), 77));
}

static Tensor *gated(Graph *g, Tensor *x, Type type, enum ggml_glu_op op) {
    Tensor *n = normed(g, x);
    Tensor *gate = project(g, type, n, HIDDEN);
    return ggml_glu_split(g->ctx, gate, project(g, type, n, HIDDEN), op);
}

static void feed_forward(Graph *g, Tensor *x, Type type) {
    expect(g, ggml_add(g->ctx, project(g, type, gated(g, x, type, GGML_GLU_OP_SWIGLU), WIDTH), x));
}

static void geglu(Graph *g, Tensor *x, Type type) { expect(g, gated(g, x, type, GGML_GLU_OP_GEGLU)); }

static void gate_is_output(Graph *g, Tensor *x, Type type) {
    Tensor *y = gated(g, x, type, GGML_GLU_OP_SWIGLU);
    expect(g, y);
    expect(g, y->src[0]);
}

static void up_read_twice(Graph *g, Tensor *x, Type type) {
    Tensor *y = gated(g, x, type, GGML_GLU_OP_SWIGLU);
    expect(g, ggml_sub(g->ctx, y, y->src[1]));
}

// Up comes first in the graph, the two differ in format, and neither fills its last tile.
static void unlike_gate_and_up(Graph *g, Tensor *x, Type type) {
    Tensor *up = biased(g, project(g, Q8_0, x, 77));
    expect(g, up);
    expect(g, ggml_swiglu_oai(g->ctx, biased(g, project(g, type, x, 77)), up, 1.3F, 0.8F));
}

static void merged_gate_and_up(Graph *g, Tensor *x, Type type) {
    expect(g, ggml_swiglu(g->ctx, project(g, type, normed(g, x), HIDDEN)));
}

static void merged_up_and_gate(Graph *g, Tensor *x, Type type) {
    expect(g, ggml_swiglu_swapped(g->ctx, project(g, type, x, HIDDEN)));
}

// The sum may take the address of the product's own input.
static void residual_is_input(Graph *g, Tensor *x, Type type) {
    expect(g, ggml_scale(g->ctx, ggml_add(g->ctx, x, project(g, type, x, WIDTH)), 2));
}

static void bias_and_residual(Graph *g, Tensor *x, Type type) {
    expect(g, ggml_add(g->ctx, biased(g, project(g, type, x, WIDTH)), like(g, x)));
}

// The product is the second operand of ops that do not commute, and the first is computed after it.
static void product_on_the_right(Graph *g, Tensor *x, Type type) {
    Tensor *y = ggml_sub(g->ctx, like(g, x), project(g, type, x, WIDTH));
    expect(g, ggml_sub(g->ctx, y, ggml_sqr(g->ctx, x)));
}

static void chain(Graph *g, Tensor *x, Type type) {
    Tensor *y = ggml_mul(g->ctx, ggml_silu(g->ctx, biased(g, ggml_scale_bias(g->ctx, x, 3, 0.5F))), like(g, x));
    y = ggml_div(g->ctx, like(g, x), ggml_exp(g->ctx, ggml_clamp(g->ctx, y, -0.5F, 1)));
    expect(g, ggml_cast(g->ctx, y, type));
}

// The clamp overwrites the product, so the last reader sees clamped values though no edge says so.
static void clamp_in_place(Graph *g, Tensor *x, Type type) {
    Tensor *y = project(g, type, x, WIDTH);
    expect(g, ggml_add(g->ctx, ggml_scale(g->ctx, ggml_clamp(g->ctx, y, -0.5F, 1), 2), y));
}

static void long_chain(Graph *g, Tensor *x, Type) {
    for (int i = 0; i < 12; i++) {
        x = ggml_add(g->ctx, ggml_scale(g->ctx, x, 0.9F - 0.01F * (float)i), like(g, x));
    }
    expect(g, x);
}

static void diamond(Graph *g, Tensor *x, Type) {
    Tensor *shared = ggml_tanh(g->ctx, x);
    Tensor *square = ggml_mul(g->ctx, shared, shared);
    expect(g, ggml_sub(g->ctx, ggml_scale(g->ctx, square, 3), ggml_sigmoid(g->ctx, shared)));
}

// The middle of the chain is read in another order than it was written.
static void chain_through_transpose(Graph *g, Tensor *x, Type) {
    Tensor *squares = ggml_reshape_3d(g->ctx, ggml_tanh(g->ctx, x), 16, 16, x->ne[1]);
    expect(g, ggml_neg(g->ctx, ggml_add(g->ctx, squares, ggml_transpose(g->ctx, squares))));
}

// The first result is smaller than the second, which broadcasts it.
static void chain_into_broadcast(Graph *g, Tensor *x, Type) {
    expect(g, ggml_mul(g->ctx, x, ggml_exp(g->ctx, input(g, F32, DIMS(1, x->ne[1])))));
}

// The sum over the experts of a mixture.
static void sum_of_views(Graph *g, Tensor *x, Type) {
    Tensor *parts = ggml_sqr(g->ctx, input(g, F32, DIMS(WIDTH, 6, x->ne[1])));
    for (int64_t i = 0; i < parts->ne[1]; i++) {
        x = ggml_add(g->ctx, ggml_view_2d(g->ctx, parts, WIDTH, x->ne[1], parts->nb[2], i * parts->nb[1]), x);
    }
    expect(g, x);
}

// A last layer picks the wanted tokens from a product and from the residual. For one token there is no choice.
static void tokens_picked(Graph *g, Tensor *x, Type type) {
    Tensor *ids = indices(g, I32, DIMS(1), x->ne[1]);
    Tensor *y = ggml_get_rows(g->ctx, project(g, type, ggml_tanh(g->ctx, x), WIDTH), ids);
    expect(g, ggml_add(g->ctx, y, ggml_get_rows(g->ctx, x, ids)));
}

// The source's memory is reused before the copies are read.
static void copy_outlives_source(Graph *g, Tensor *x, Type) {
    Tensor *half = ggml_cont(g->ctx, ggml_view_2d(g->ctx, x, WIDTH / 2, x->ne[1], x->nb[1], 4 * sizeof(float)));
    Tensor *whole = ggml_cont(g->ctx, x);
    schedule(g, half);
    schedule(g, whole);
    Tensor *other = ggml_soft_max(g->ctx, ggml_sqr(g->ctx, ggml_norm(g->ctx, x, 0.1F)));
    expect(g, ggml_add(g->ctx, ggml_sub(g->ctx, other, whole), half));
}

static void source_changes_after_copy(Graph *g, Tensor *x, Type) {
    Tensor *copy = ggml_cont(g->ctx, x);
    schedule(g, copy);
    expect(g, ggml_sub(g->ctx, ggml_scale_inplace(g->ctx, x, 3), copy));
}

static void steps_after_reshape(Graph *g, Tensor *x, Type type) {
    Tensor *y = ggml_silu(g->ctx, ggml_reshape_3d(g->ctx, project(g, type, x, WIDTH), 32, 8, x->ne[1]));
    expect(g, biased(g, ggml_mul(g->ctx, y, like(g, y))));
}

// Gemma norms a block's result before it adds the residual. The sum is the next residual too.
static void post_norm(Graph *g, Tensor *x, Type type) {
    Tensor *sum = ggml_add(g->ctx, normed(g, project(g, type, x, WIDTH)), x);
    expect(g, ggml_add(g->ctx, project(g, type, gated(g, sum, type, GGML_GLU_OP_GEGLU), WIDTH), sum));
}

// Gemma 4 also multiplies the sum by a number.
static void scaled_post_norm(Graph *g, Tensor *x, Type type) {
    Tensor *sum =
        ggml_mul(g->ctx, ggml_add(g->ctx, normed(g, like(g, x)), x), kept(g, WEIGHT, F32, DIMS(1), 0.2F, 0.4F));
    expect(g, project(g, type, normed(g, sum), HIDDEN));
    expect(g, ggml_neg(g->ctx, sum));
}

// The column takes several rounds of loads and ends within a tile, and no second norm follows.
static void long_post_norm(Graph *g, Tensor *x, Type type) {
    Tensor *y = input(g, F32, DIMS(8256, x->ne[1]));
    Tensor *sum = ggml_add(g->ctx, like(g, y), normed(g, y));
    expect(g, project(g, type, sum, 48));
    expect(g, sum);
}

// The product's own step needs the sum, which is not in memory before the launch ends.
static void post_norm_in_epilogue(Graph *g, Tensor *x, Type type) {
    Tensor *sum = ggml_add(g->ctx, normed(g, like(g, x)), x);
    expect(g, ggml_add(g->ctx, project(g, type, normed(g, sum), WIDTH), sum));
}

// The sum takes the address of the residual, which other work-groups would still be reading.
static void post_norm_over_residual(Graph *g, Tensor *x, Type type) {
    Tensor *sum = ggml_add(g->ctx, x, normed(g, like(g, x)));
    expect(g, project(g, type, normed(g, sum), HIDDEN));
    expect(g, ggml_neg(g->ctx, sum));
}

static void gated_norm_of(Graph *g, Tensor *x, Type type, int64_t size) {
    Tensor *heads = input(g, F32, DIMS(size, 8, x->ne[1]));
    Tensor *gate = ggml_silu(g->ctx, ggml_reshape(g->ctx, project(g, type, x, size * 8), heads));
    Tensor *y = ggml_reshape_2d(g->ctx, ggml_mul(g->ctx, normed(g, heads), gate), size * 8, x->ne[1]);
    expect(g, ggml_add(g->ctx, project(g, type, y, WIDTH), x));
}

static void gated_norm(Graph *g, Tensor *x, Type type) { gated_norm_of(g, x, type, 128); }
static void gated_norm_of_odd_heads(Graph *g, Tensor *x, Type type) { gated_norm_of(g, x, type, 96); }

// Each head's gate follows its query.
static void attention_gate(Graph *g, Tensor *x, Type type) {
    Tensor *both = ggml_scale(g->ctx, input(g, F32, DIMS(128, WIDTH / 64, x->ne[1])), 4);
    Tensor *gates = ggml_view_3d(g->ctx, both, 64, both->ne[1], x->ne[1], both->nb[1], both->nb[2], both->nb[1] / 2);
    gates = ggml_sigmoid(g->ctx, ggml_cont_2d(g->ctx, gates, WIDTH, x->ne[1]));
    expect(g, project(g, type, ggml_mul(g->ctx, x, gates), 48));
}

// The expert's one gate comes last in the graph, but shares the router's launch.
static void shared_expert(Graph *g, Tensor *x, Type type) {
    Tensor *n = normed(g, x);
    expect(g, ggml_soft_max(g->ctx, project(g, F32, n, 16)));
    Tensor *y = project(g, type, project(g, type, n, WIDTH), WIDTH);
    expect(g, ggml_add(g->ctx, ggml_mul(g->ctx, y, ggml_sigmoid(g->ctx, project(g, F32, n, 1))), x));
}

static Tensor *head_part(Graph *g, Tensor *x, int64_t first, int64_t size, int64_t heads) {
    return ggml_view_3d(g->ctx, x, size, heads, x->ne[1], x->nb[1] / heads, x->nb[1], first * sizeof(float));
}

static Tensor *rotated(Graph *g, Tensor *x, int mode) {
    return ggml_rope(g->ctx, x, indices(g, I32, DIMS(x->ne[2]), 50), (int)x->ne[0], mode);
}

// Latent attention's queries and keys, and the write of the keys into a cache of that type.
static void latent_heads(Graph *g, Tensor *x, Type type) {
    Tensor *absorbed = ggml_permute(g->ctx, input(g, F32, DIMS(192, x->ne[1], 4)), 0, 2, 1, 3);
    expect(g, ggml_concat(g->ctx, absorbed, rotated(g, head_part(g, x, 32, 32, 4), 0), 0));
    Tensor *latent = normed(g, ggml_view_2d(g->ctx, x, 192, x->ne[1], x->nb[1], 0));
    Tensor *keys = ggml_concat(g->ctx, ggml_reshape_3d(g->ctx, latent, 192, 1, x->ne[1]),
                               rotated(g, head_part(g, x, 192, 64, 1), 0), 0);
    expect(g, ggml_set_rows(g->ctx, kept(g, STATE, type, DIMS(WIDTH, 64), -1, 1),
                            ggml_reshape_2d(g->ctx, keys, WIDTH, x->ne[1]), indices(g, I64, DIMS(x->ne[1]), 64)));
}

static void unrotated_latent_keys(Graph *g, Tensor *x, Type type) {
    Tensor *keys = ggml_concat(g->ctx, normed(g, head_part(g, x, 0, 192, 1)), head_part(g, x, 192, 64, 1), 0);
    expect(g, ggml_set_rows(g->ctx, kept(g, STATE, type, DIMS(WIDTH, 64), -1, 1),
                            ggml_reshape_2d(g->ctx, keys, WIDTH, x->ne[1]), indices(g, I64, DIMS(x->ne[1]), 64)));
}

static void norm_rope(Graph *g, Tensor *x, Type) {
    expect(g, rotated(g, normed(g, head_part(g, x, 0, 48, 4)), GGML_ROPE_TYPE_NEOX));
}

// The two turn by different angles, so only one can be absorbed.
static void two_rotated_parts(Graph *g, Tensor *x, Type) {
    Tensor *first = rotated(g, head_part(g, x, 0, 48, 4), GGML_ROPE_TYPE_NEOX);
    expect(g, ggml_concat(g->ctx, first, rotated(g, head_part(g, x, 48, 16, 4), 0), 0));
}

static Tensor *by_head(Graph *g, Tensor *x) {
    return ggml_permute(g->ctx, ggml_reshape_3d(g->ctx, x, 64, WIDTH / 64, x->ne[1]), 0, 2, 1, 3);
}

// An encoder has no cache, and casts its keys and values for attention.
static void encoder_attention(Graph *g, Tensor *x, Type type) {
    Tensor *keys = ggml_cast(g->ctx, by_head(g, biased(g, project(g, type, x, WIDTH))), F16);
    Tensor *values = ggml_cast(g->ctx, by_head(g, project(g, type, x, WIDTH)), F16);
    expect(g, ggml_flash_attn_ext(g->ctx, by_head(g, x), keys, values, nullptr, 0.125F, 0, 0));
}

static const Fusion fusions[] = {
    {"norm-gain", norm_gain},
    {"layer-norm-product", layer_norm_product, F16, 2},
    {"norm-product", norm_product, Q4_K, 1},
    {"norm-product", norm_product, F32, 1, 3},
    {"norm-is-output", norm_is_output, Q6_K, 1, 3},
    {"norm-read-twice", norm_read_twice, Q8_0, 1, 3},
    {"norm-times-input", norm_times_input, Q8_0, 1, 3},
    {"qkv", qkv, Q4_K, 1},
    {"three-biased-products", three_biased_products, Q8_0, 1, 3},
    {"biased-gate-and-up", biased_gate_and_up, Q4_0, 2, 1},
    {"siblings-share-address", siblings_share_address, Q8_0, 1},
    {"whisper-qkv", whisper_qkv, F16, 1},
    {"whisper-qkv", whisper_qkv, Q5_1, 1, .flags = LARGE},
    {"input-changes-between", input_changes_between, Q8_0, 1, 3},
    {"feed-forward", feed_forward, Q4_K, 3},
    {"feed-forward", feed_forward, F16, 3},
    {"geglu", geglu, Q4_0, 2, 3},
    {"gate-is-output", gate_is_output, Q4_K, 2, 3},
    {"up-read-twice", up_read_twice, Q4_K, 2, 3},
    {"unlike-gate-and-up", unlike_gate_and_up, Q5_0, 2, 3},
    {"merged-gate-and-up", merged_gate_and_up, Q4_K, 2, 3},
    {"merged-gate-and-up", merged_gate_and_up, F16, 2, .flags = LARGE},
    {"merged-up-and-gate", merged_up_and_gate, Q8_0, 2, 3},
    {"residual-is-input", residual_is_input, Q4_0, 1},
    {"bias-and-residual", bias_and_residual, Q5_0, 1},
    {"product-on-the-right", product_on_the_right, Q8_0, 1, 3},
    {"chain", chain, F16, 1, .flags = SAMPLE},
    {"clamp-in-place", clamp_in_place, Q8_0, 2, 3},
    {"long-chain", long_chain},
    {"diamond", diamond},
    {"chain-through-transpose", chain_through_transpose},
    {"chain-into-broadcast", chain_into_broadcast},
    {"sum-of-views", sum_of_views},
    {"post-norm", post_norm, Q4_K, 4, 2},
    {"post-norm/long", long_post_norm, Q8_0, 1, 1},
    {"post-norm/long", long_post_norm, F32, 1, 1},
    {"post-norm/scaled", scaled_post_norm, Q4_K, 1, 1},
    {"post-norm/in-epilogue", post_norm_in_epilogue, Q4_K, 1, 1},
    {"post-norm/over-residual", post_norm_over_residual, Q4_K, 1, 1},
    {"gated-norm", gated_norm, Q8_0, 2, 2, SAMPLE},
    {"gated-norm/odd-heads", gated_norm_of_odd_heads, Q8_0, 2, 1},
    {"attention-gate", attention_gate, Q4_0, 1, 2},
    {"shared-expert", shared_expert, Q8_0, 2, 3},
    {"latent-heads", latent_heads, F16, 1, 3},
    {"latent-heads", latent_heads, Q8_0, 1, 1},
    {"unrotated-latent-keys", unrotated_latent_keys, F16, 1, 2},
    {"norm-rope", norm_rope, F16, 1, 2},
    {"two-rotated-parts", two_rotated_parts, F16, 1, 2},
    {"encoder-attention", encoder_attention, Q8_0, 2, 3},
    {"tokens-picked", tokens_picked, Q4_0, 1, 2},
    {"copy-outlives-source", copy_outlives_source, .steps = 2},
    {"source-changes-after-copy", source_changes_after_copy, .steps = 1},
    {"steps-after-reshape", steps_after_reshape, Q8_0, 2, 2},
};

static void build_fusion(Graph *g, const void *params) {
    const Fusion *p = params;
    // The scale makes x a result, whose address the allocator reuses as it does a layer's input.
    Tensor *x = ggml_scale(g->ctx, input(g, F32, DIMS(WIDTH, token_counts[g->step])), 1.5F);
    p->build(g, x, p->type);
    end_with_filler(g);
}

void add_fusion_cases() {
    FOR_EACH(Fusion, row, fusions) {
        double limit = row->depth ? row->depth * product_limit(row->type) : F32_LIMIT;
        int steps = row->steps ? row->steps : (int)COUNT(token_counts);
        add_case((Case){.build = build_fusion, PARAMS(*row), limit, ALIASED | row->flags, steps}, "fusion/%s/%s",
                 row->name, ggml_type_name(row->type));
    }
}
