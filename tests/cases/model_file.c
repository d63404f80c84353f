#include "model_file.h"

#include <gguf.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Writer {
    struct gguf_context *file;
    struct ggml_context *ctx;
    Random random;
    char prefix[32];
} Writer;

static void add_tensor(Writer *w, const char *name, Type type, const int64_t ne[4], float low, float high) {
    Tensor *t = ggml_format_name(new_tensor(w->ctx, type, ne), "%s%s", w->prefix, name);
    t->data = allocate(ggml_nbytes(t));
    fill_random(t, &w->random, low, high);
    gguf_add_tensor(w->file, t);
}

static void add_matrices(Writer *w, const char *name, Type type, const int64_t ne[4]) {
    add_tensor(w, name, type, ne, -neutral_amplitude(ne[0]), neutral_amplitude(ne[0]));
}

static void add_matrix(Writer *w, const char *name, Type type, int64_t depth, int64_t rows) {
    add_matrices(w, name, type, DIMS(depth, rows));
}

static void add_gain(Writer *w, const char *name, int64_t width) { add_tensor(w, name, F32, DIMS(width), 0.5F, 1.5F); }

static void add_bias(Writer *w, const char *name, int64_t width) { add_tensor(w, name, F32, DIMS(width), -0.5F, 0.5F); }

static void add_layer(Writer *w, const Architecture *arch, Formats formats) {
    int64_t queries = arch->head_size * arch->heads;
    int64_t keys = arch->head_size * arch->groups;
    add_gain(w, "attn_norm.weight", arch->width);
    add_matrix(w, "attn_q.weight", formats.main, arch->width, queries);
    add_matrix(w, "attn_k.weight", formats.main, arch->width, keys);
    add_matrix(w, "attn_v.weight", formats.value, arch->width, keys);
    add_matrix(w, "attn_output.weight", formats.main, queries, arch->width);
    if (arch->biases) {
        add_bias(w, "attn_q.bias", queries);
        add_bias(w, "attn_k.bias", keys);
        add_bias(w, "attn_v.bias", keys);
    }
    if (arch->head_norms) {
        add_gain(w, "attn_q_norm.weight", arch->head_size);
        add_gain(w, "attn_k_norm.weight", arch->head_size);
    }
    add_gain(w, "ffn_norm.weight", arch->width);
    if (arch->experts) {
        add_matrix(w, "ffn_gate_inp.weight", F32, arch->width, arch->experts);
        add_matrices(w, "ffn_gate_exps.weight", formats.main, DIMS(arch->width, arch->hidden, arch->experts));
        add_matrices(w, "ffn_up_exps.weight", formats.main, DIMS(arch->width, arch->hidden, arch->experts));
        add_matrices(w, "ffn_down_exps.weight", formats.down, DIMS(arch->hidden, arch->width, arch->experts));
        return;
    }
    add_matrix(w, "ffn_gate.weight", formats.main, arch->width, arch->hidden);
    add_matrix(w, "ffn_up.weight", formats.main, arch->width, arch->hidden);
    add_matrix(w, "ffn_down.weight", formats.down, arch->hidden, arch->width);
}

static void add_metadata(struct gguf_context *file, const Architecture *arch) {
    const struct Count {
        const char *key;
        int64_t value;
    } counts[] = {
        {"vocab_size", MODEL_VOCABULARY},
        {"block_count", MODEL_LAYERS},
        {"context_length", 512},
        {"embedding_length", arch->width},
        {"feed_forward_length", arch->hidden},
        {"expert_feed_forward_length", arch->hidden},
        {"expert_count", arch->experts},
        {"expert_used_count", arch->experts},
        {"attention.head_count", arch->heads},
        {"attention.head_count_kv", arch->groups},
        {"attention.key_length", arch->head_size},
        {"attention.value_length", arch->head_size},
    };
    gguf_set_val_str(file, "general.architecture", arch->family);
    gguf_set_val_str(file, "tokenizer.ggml.model", "none");
    char key[128];
    FOR_EACH(struct Count, count, counts) {
        snprintf(key, sizeof key, "%s.%s", arch->family, count->key);
        gguf_set_val_u32(file, key, (uint32_t)count->value);
    }
    snprintf(key, sizeof key, "%s.attention.layer_norm_rms_epsilon", arch->family);
    gguf_set_val_f32(file, key, 1e-5F);
}

bool write_model(const char *path, const Architecture *arch, Formats formats) {
    Writer w = {gguf_init_empty(), new_context(), random_from(arch->name, 0)};
    add_metadata(w.file, arch);
    add_matrix(&w, "token_embd.weight", formats.value, arch->width, MODEL_VOCABULARY);
    add_gain(&w, "output_norm.weight", arch->width);
    if (!arch->tied) {
        add_matrix(&w, "output.weight", formats.value, arch->width, MODEL_VOCABULARY);
    }
    for (int i = 0; i < MODEL_LAYERS; i++) {
        snprintf(w.prefix, sizeof w.prefix, "blk.%d.", i);
        add_layer(&w, arch, formats);
    }
    bool written = gguf_write_to_file(w.file, path, false);
    for (Tensor *t = ggml_get_first_tensor(w.ctx); t; t = ggml_get_next_tensor(w.ctx, t)) {
        free(t->data);
    }
    ggml_free(w.ctx);
    gguf_free(w.file);
    return written;
}
