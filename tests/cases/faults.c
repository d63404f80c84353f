// A short life of a backend, over and over, with each of its calls to the driver failing in turn. These cases exist
// only with --plugin libggml-kiln-faulty.so.
#include "cases.h"

#include "faults/injector.h"
#include "harness/compare.h"
#include "harness/reference.h"

#include <dlfcn.h>
#include <ggml-alloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDTH = 64, ROUNDS = 6, STALE = 0x3c };

typedef enum Reading { BLOCKING, AFTER_FINISH, AFTER_EVENT } Reading;

// The graph is launched, recorded, amended and replayed. Then one with more tokens needs more kernels.
static const struct Round {
    int tokens, runs;
    float eps;
    Reading reading;
} rounds[ROUNDS] = {{1, 1, 0.1F, AFTER_FINISH}, {1, 3, 0.1F, AFTER_EVENT}, {1, 2, 0.9F, AFTER_FINISH},
                    {1, 1, 0.9F, AFTER_EVENT},  {3, 1, 0.1F, BLOCKING},    {1, 1, 0.1F, AFTER_FINISH}};

typedef struct Life {
    ggml_backend_t backend;
    ggml_backend_event_t event;
    struct ggml_context *ctx;
    ggml_backend_buffer_t weights, activations;
    Tensor *matrix, *spare, *inputs[ROUNDS], *results[ROUNDS];
    bool spoiled; // A read has given NaNs.
    int right;    // Results.
} Life;

static Life open_life(ggml_backend_t backend, ggml_backend_buffer_type_t type) {
    Life life = {backend, .ctx = new_context()};
    life.matrix = new_tensor(life.ctx, Q8_0, DIMS(WIDTH, WIDTH));
    life.spare = ggml_dup_tensor(life.ctx, life.matrix);
    if (!(life.weights = ggml_backend_alloc_ctx_tensors_from_buft(life.ctx, type))) {
        return life;
    }
    ggml_backend_buffer_set_usage(life.weights, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    for (int i = 0; i < ROUNDS; i++) {
        Tensor *x = life.inputs[i] = new_tensor(life.ctx, F32, DIMS(WIDTH, rounds[i].tokens));
        Tensor *y = ggml_mul_mat(life.ctx, life.matrix, ggml_rms_norm(life.ctx, x, rounds[i].eps));
        life.results[i] = ggml_rms_norm(life.ctx, y, 0.1F);
    }
    if ((life.activations = ggml_backend_alloc_ctx_tensors_from_buft(life.ctx, type))) {
        ggml_backend_buffer_set_usage(life.activations, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    }
    return life;
}

static void close_life(Life *life) {
    ggml_backend_event_free(life->event);
    ggml_backend_free(life->backend);
    ggml_backend_buffer_free(life->activations);
    ggml_backend_buffer_free(life->weights);
    ggml_free(life->ctx);
}

// Returns the result's status, or with no backend computes the reference.
static enum ggml_status compute_round(const Life *life, int round) {
    struct ggml_context *ctx = new_context();
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    ggml_build_forward_expand(graph, life->results[round]);
    enum ggml_status status = GGML_STATUS_SUCCESS;
    if (life->backend) {
        for (int run = 0; run < rounds[round].runs && status == GGML_STATUS_SUCCESS; run++) {
            status = ggml_backend_graph_compute_async(life->backend, graph);
        }
    } else {
        compute_reference(graph);
    }
    ggml_free(ctx);
    return status;
}

static void read_back(const Life *life, const Tensor *t, void *got, Reading reading) {
    memset(got, STALE, ggml_nbytes(t));
    if (reading == BLOCKING) {
        ggml_backend_synchronize(life->backend);
        ggml_backend_tensor_get(t, got, 0, ggml_nbytes(t));
        return;
    }
    ggml_backend_tensor_get_async(life->backend, t, got, 0, ggml_nbytes(t));
    if (reading == AFTER_EVENT && life->event) {
        ggml_backend_event_record(life->event, life->backend);
        ggml_backend_event_synchronize(life->event);
    } else {
        ggml_backend_synchronize(life->backend);
    }
}

// A read has no status, so NaNs are its error.
static bool is_spoiled(Life *life, const Tensor *t, const unsigned char *got) {
    bool spoiled = got[0] == 0xff && memcmp(got, got + 1, ggml_nbytes(t) - 1) == 0;
    life->spoiled |= spoiled;
    return spoiled;
}

static void live(Life *life, const Life *reference) {
    float got[WIDTH * WIDTH];
    life->event = ggml_backend_event_new(subject.device);
    ggml_backend_buffer_clear(life->activations, STALE);
    ggml_backend_tensor_set_async(life->backend, life->spare, reference->matrix->data, 0, ggml_nbytes(life->spare));
    if (life->event) {
        ggml_backend_event_record(life->event, life->backend);
        ggml_backend_event_wait(life->backend, life->event);
    }
    ggml_backend_synchronize(life->backend);
    ggml_backend_tensor_copy(life->spare, life->matrix);
    for (int i = 0; i < ROUNDS; i++) {
        upload(life->inputs[i], reference->inputs[i]->data);
        if (compute_round(life, i) != GGML_STATUS_SUCCESS) {
            ggml_backend_synchronize(life->backend);
            continue;
        }
        CHECK(!life->spoiled); // The first status after such a read must be an error.
        read_back(life, life->results[i], got, rounds[i].reading);
        if (!is_spoiled(life, life->results[i], (void *)got)) {
            compare_values("a result", reference->results[i], got, 3 * product_limit(Q8_0));
            life->right++;
        }
    }
    read_back(life, life->matrix, got, AFTER_FINISH);
    if (!is_spoiled(life, life->matrix, (void *)got)) {
        compare_bytes("the repacked weights", reference->matrix->data, got, ggml_nbytes(life->matrix));
    }
}

static Life make_reference() {
    Life life = open_life(nullptr, ggml_backend_cpu_buffer_type());
    Random random = random_from("faults", 0);
    fill_random(life.matrix, &random, -1, 1);
    for (int i = 0; i < ROUNDS; i++) {
        fill_random(life.inputs[i], &random, -1, 1);
        compute_round(&life, i);
    }
    return life;
}

static void drop_message(enum ggml_log_level, const char *, void *) {}

static void run_faults(const void *params) {
    void *plugin = dlopen(subject.plugin_path, RTLD_NOW | RTLD_NOLOAD);
    const Injector *injector = plugin ? dlsym(plugin, INJECTOR_SYMBOL) : nullptr;
    if (!injector) {
        die("%s cannot inject faults", subject.plugin_path);
    }
    Life reference = make_reference();
    ggml_backend_free(subject.backend);
    subject.backend = nullptr;
    ggml_log_set(drop_message, nullptr);
    const char *call = "";
    long n = 0, survived = 0;
    for (; call && !has_failed(); n++) {
        injector->arm(*(const FaultKind *)params, n);
        Life life =
            open_life(ggml_backend_dev_init(subject.device, nullptr), ggml_backend_dev_buffer_type(subject.device));
        if (life.backend && life.activations) {
            live(&life, &reference);
        }
        close_life(&life);
        call = injector->disarm();
        CHECK(injector->live_objects() == 0);
        CHECK(call || life.right == ROUNDS);
        survived += call && life.right == ROUNDS;
        if (has_failed()) {
            report("when call %ld failed, which is %s", n, call ? call : "beyond the last");
        }
    }
    CHECK(n > ROUNDS);
    if (subject.verbose) {
        printf("    %ld calls failed in turn; after %ld of them every result was still right\n", n - 1, survived);
    }
    ggml_log_set(nullptr, nullptr);
    close_life(&reference);
    dlclose(plugin);
}

void add_fault_cases() {
    static const char *const names[FAULT_KINDS] = {"once", "onwards", "silent", "host-memory"};
    for (FaultKind kind = 0; kind < FAULT_KINDS && strstr(subject.plugin, "faulty"); kind++) {
        add_case((Case){.run = run_faults, PARAMS(kind)}, "fault/%s", names[kind]);
    }
}
