// Tiny models through libllama: the logits on the device against those on the CPU backend.
#include "model_file.h"

#include "harness/compare.h"

#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PROMPT = 40, SHORT_TEXT = 6, LONG_TEXT = 1000 };

typedef struct Model {
    const Architecture *arch;
    Formats formats;
    bool flash;
    unsigned flags;
    bool streamed;               // Loaded without mmap, which uploads through pinned memory and events.
    enum llama_split_mode split; // Over two devices, and compared with one.
    bool experts_on_cpu, long_text;
    int reloads;
} Model;

static const Model models[] = {
    {&llama, {F32, F32, F32}, true},
    {&llama, {F16, F16, F16}, true},
    {&llama, {F16, F16, F16}, false},
    {&llama, {Q4_K, Q6_K, Q6_K}, true, .streamed = true},
    {&llama, {Q4_K, Q6_K, Q6_K}, false},
    {&qwen2, {Q4_0, Q4_0, Q4_0}, true},
    {&qwen2, {Q4_0, Q4_0, Q4_0}, false},
    {&qwen3, {Q8_0, Q8_0, Q8_0}, true},
    {&qwen3, {Q8_0, Q8_0, Q8_0}, false},
    {&smollm2, {Q5_0, Q8_0, Q4_K}, true},
    {&smollm2, {Q5_0, Q8_0, Q4_K}, false},
    {&qwen2, {F16, F16, F16}, true, LARGE},
    {&qwen3, {F16, F16, F16}, true, LARGE},
    {&qwen3, {Q4_K, Q6_K, Q4_K}, true, LARGE},
    {&smollm2, {F16, F16, F16}, false, LARGE},
    {&smollm2, {Q8_0, Q8_0, Q8_0}, true, LARGE},
    {&qwen3moe, {Q8_0, Q8_0, Q8_0}, true},
    {&qwen3moe, {F16, F16, F16}, true, LARGE},
    {&qwen3moe, {Q8_0, Q8_0, Q8_0}, true, .experts_on_cpu = true},
    {&llama, {Q4_K, Q6_K, Q6_K}, true, LARGE, .long_text = true},
    {&qwen3, {F16, F16, F16}, true, LARGE, .long_text = true},
    {&qwen3moe, {F16, F16, F16}, true, LARGE, .long_text = true},
};

static const Model split_models[] = {
    {&llama, {F16, F16, F16}, true, .split = LLAMA_SPLIT_MODE_LAYER},
    {&llama, {F16, F16, F16}, true, .split = LLAMA_SPLIT_MODE_ROW},
    {&llama, {F16, F16, F16}, true, .split = LLAMA_SPLIT_MODE_TENSOR},
    {&qwen3moe, {Q8_0, Q8_0, Q8_0}, true, LARGE, .split = LLAMA_SPLIT_MODE_LAYER},
    {&qwen3moe, {Q8_0, Q8_0, Q8_0}, true, LARGE, .split = LLAMA_SPLIT_MODE_ROW},
    {&qwen3moe, {Q8_0, Q8_0, Q8_0}, true, LARGE, .split = LLAMA_SPLIT_MODE_TENSOR},
    {&wide_llama, {Q4_K, Q6_K, Q6_K}, true, LARGE, .split = LLAMA_SPLIT_MODE_LAYER},
    {&wide_llama, {Q4_K, Q6_K, Q6_K}, true, LARGE, .split = LLAMA_SPLIT_MODE_ROW},
    {&wide_llama, {Q4_K, Q6_K, Q6_K}, true, LARGE, .split = LLAMA_SPLIT_MODE_TENSOR},
};

// What the host's log says of each way to split.
static const struct Split {
    const char *name, *holder, *graph_splits;
} splits[] = {
    [LLAMA_SPLIT_MODE_NONE] = {"", "offloaded", "= 2\n"}, // The first is the embedding lookup.
    [LLAMA_SPLIT_MODE_LAYER] = {"layer", "pipeline parallelism enabled", "= 3\n"},
    [LLAMA_SPLIT_MODE_ROW] = {"row", "KILN1_Split model buffer", "= 3\n"},
    [LLAMA_SPLIT_MODE_TENSOR] = {"tensor", "Meta", "= 2\n"},
};

static char host_log[1 << 16];

static void collect_log(enum ggml_log_level level, const char *text, void *) {
    size_t length = strlen(host_log);
    if (level == GGML_LOG_LEVEL_ERROR) {
        fputs(text, stderr);
    } else if (level != GGML_LOG_LEVEL_DEBUG) {
        snprintf(host_log + length, sizeof host_log - length, "%s", text);
    }
}

static void check_logged(const char *topic, const char *wanted) {
    if (!strstr(host_log, wanted)) {
        const char *line = strstr(host_log, topic);
        line = line ? line : "nothing of it";
        report("wanted \"%.*s\" in the host's log, which says: %.*s", (int)strcspn(wanted, "\n"), wanted,
               (int)strcspn(line, "\n"), line);
    }
}

// The host quietly runs on the CPU whatever the device declines, and the logits would then agree for no good reason.
static void check_offloaded(const Model *p) {
    char text[64];
    snprintf(text, sizeof text, "offloaded %d/%d layers", MODEL_LAYERS + 1, MODEL_LAYERS + 1);
    check_logged("offloaded", text);
    check_logged("model buffer", splits[p->split].holder);
    // A batch's expert products come to the device, each in a split of its own. One token's stay on the CPU.
    snprintf(text, sizeof text, "graph splits %s",
             p->experts_on_cpu ? "= 8 (with bs=64), 6 (with bs=1)" : splits[p->split].graph_splits);
    check_logged("graph splits", text);
}

// Runs the prompt as one batch and the rest token by token, and keeps the logits of each batch's last token.
static void decode(struct llama_context *context, int generated, float *logits) {
    Random random = random_from("tokens", 0);
    llama_token tokens[PROMPT + LONG_TEXT];
    for (size_t i = 0; i < COUNT(tokens); i++) {
        tokens[i] = (llama_token)random_below(&random, MODEL_VOCABULARY);
    }
    for (int done = 0, count = PROMPT; done < PROMPT + generated;
         done += count, count = 1, logits += MODEL_VOCABULARY) {
        if (!CHECK(llama_decode(context, llama_batch_get_one(tokens + done, count)) == 0)) {
            return;
        }
        memcpy(logits, llama_get_logits_ith(context, -1), MODEL_VOCABULARY * sizeof *logits);
    }
}

// With no device, everything runs on the CPU backend.
static void evaluate(const Model *p, const char *path, ggml_backend_dev_t device, const Tensor *logits) {
    host_log[0] = '\0';
    ggml_backend_dev_t devices[] = {device, p->split ? ggml_backend_dev_by_name("KILN1") : nullptr, nullptr};
    const struct llama_model_tensor_buft_override overrides[] = {{"_exps", ggml_backend_cpu_buffer_type()}, {nullptr}};
    const float shares[16] = {2, 3};
    struct llama_model_params model_params = llama_model_default_params();
    model_params.devices = devices;
    model_params.split_mode = p->split ? p->split : model_params.split_mode;
    model_params.tensor_split = p->split ? shares : nullptr;
    model_params.tensor_buft_overrides = p->experts_on_cpu ? overrides : nullptr;
    model_params.n_gpu_layers = device ? MODEL_LAYERS + 1 : 0;
    model_params.use_mmap = !p->streamed;
    model_params.use_extra_bufts = false;
    struct llama_model *model = llama_model_load_from_file(path, model_params);
    if (!CHECK(model != nullptr)) {
        return;
    }
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = p->long_text ? PROMPT + LONG_TEXT : params.n_ctx;
    params.n_batch = 64;
    params.n_ubatch = p->split ? PROMPT / 4 : 64; // Several in a batch fill the pipeline.
    params.n_threads = params.n_threads_batch = 1;
    params.flash_attn_type = p->flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model, params);
    if (CHECK(context != nullptr)) {
        if (device) {
            check_offloaded(p);
        }
        decode(context, (int)logits->ne[1] - 1, logits->data);
        // The second time, the weights are repacked and every plan is cached.
        if (device && !has_failed()) {
            float *again = allocate(ggml_nbytes(logits));
            llama_memory_clear(llama_get_memory(context), true);
            decode(context, (int)logits->ne[1] - 1, again);
            compare_bytes("logits of the same tokens again", logits->data, again, ggml_nbytes(logits));
            free(again);
        }
    }
    llama_free(context);
    llama_model_free(model);
}

// Kernels stay loaded, so the figure to return to is the one after the first life.
static void check_reloading(const Model *p, const char *path, const Tensor *logits) {
    size_t before = 0, after = 0, total = 0;
    ggml_backend_dev_memory(subject.device, &before, &total);
    for (int i = 0; i < p->reloads && !has_failed(); i++) {
        evaluate(p, path, subject.device, logits);
    }
    ggml_backend_dev_memory(subject.device, &after, &total);
    if (after < before) {
        report("%d lives of a model took %zu bytes of the device for good", p->reloads, before - after);
    }
}

static void compare_logits(const Model *p, const char *path) {
    struct ggml_context *ctx = new_context();
    Tensor *wanted = new_tensor(ctx, F32, DIMS(MODEL_VOCABULARY, 1 + (p->long_text ? LONG_TEXT : SHORT_TEXT)));
    Tensor *got = ggml_dup_tensor(ctx, wanted);
    wanted->data = allocate(ggml_nbytes(wanted));
    got->data = allocate(ggml_nbytes(got));
    bool on_cpu = ggml_backend_dev_type(subject.device) == GGML_BACKEND_DEVICE_TYPE_CPU;

    // llama.cpp pipelines only if all its backends but the CPU's have events.
    ggml_backend_reg_t blas = p->split ? ggml_backend_reg_by_name("BLAS") : nullptr;
    if (blas) {
        ggml_backend_unload(blas);
    }
    llama_log_set(collect_log, nullptr);
    Model whole = *p;
    whole.split = LLAMA_SPLIT_MODE_NONE;
    whole.flash &= !p->long_text; // The CPU's flash attention sums in F16, which shows over so many keys.
    evaluate(&whole, path, p->split ? subject.device : nullptr, wanted);
    evaluate(p, path, on_cpu ? nullptr : subject.device, got);
    if (p->reloads) {
        check_reloading(p, path, got);
    }
    llama_log_set(nullptr, nullptr);
    if (blas) {
        ggml_backend_register(blas);
    }
    if (!has_failed()) {
        // Most of this allowance is for the CPU backend's own rounding.
        compare_values("logits", wanted, got->data, ggml_is_quantized(p->formats.main) ? 3e-3 : 1e-5);
    }
    free(got->data);
    free(wanted->data);
    ggml_free(ctx);
}

static void run_model(const void *params) {
    const Model *p = params;
    const char *folder = getenv("TMPDIR");
    char path[4096];
    snprintf(path, sizeof path, "%s/kiln-test-model-XXXXXX", folder && *folder ? folder : "/tmp");
    int file = mkstemp(path);
    if (file < 0) {
        die("cannot create %s", path);
    }
    close(file);
    if (CHECK(write_model(path, p->arch, p->formats))) {
        compare_logits(p, path);
    }
    unlink(path);
}

void add_model_cases() {
    static const Model reloaded = {&qwen3, {Q8_0, Q8_0, Q8_0}, true, .reloads = 100};
    add_case((Case){.run = run_model, PARAMS(reloaded), .flags = LARGE | ALONE | KILN_ONLY}, "field/10-memory/reloads");
    FOR_EACH(Model, row, models) {
        add_case((Case){.run = run_model, PARAMS(*row), .flags = row->flags | (row->experts_on_cpu ? KILN_ONLY : 0)},
                 "model/%s/%s/%s", row->arch->name, ggml_type_name(row->formats.main),
                 row->experts_on_cpu ? "experts-on-cpu"
                 : row->long_text    ? "1000-tokens"
                 : row->flash        ? "flash"
                                     : "unflashed");
    }
    FOR_EACH(Model, row, split_models) {
        add_case((Case){.run = run_model, PARAMS(*row), .flags = row->flags | TWO_DEVICES}, "devices/by-%s/%s/%s",
                 splits[row->split].name, row->arch->name, ggml_type_name(row->formats.main));
    }
}
