// Buffers, transfers, events and what the device says about itself.
#include "cases.h"

#include "harness/compare.h"

#include <ggml-alloc.h>
#include <stdlib.h>
#include <math.h>
#include <string.h>

enum { TENSORS = 3 };

// Tensors of one shape in one buffer, each with a copy in host memory of what it should hold.
typedef struct Bench {
    struct ggml_context *ctx;
    ggml_backend_buffer_t buffer;
    Tensor *t[TENSORS];
    char *mirror[TENSORS];
    size_t size;
    Random random;
} Bench;

typedef struct Behaviour {
    const char *name;
    void (*run)(Bench *b);
    enum ggml_backend_buffer_usage usage;
    Type type;
    int64_t ne[4];
    unsigned flags;
} Behaviour;

// Gives a range of a mirror new values, and returns its start.
static char *renew(Bench *b, int which, size_t offset, size_t size) {
    Tensor fresh = *b->t[which];
    fresh.data = allocate(b->size);
    fill_random(&fresh, &b->random, -1, 1);
    memcpy(b->mirror[which] + offset, (char *)fresh.data + offset, size);
    free(fresh.data);
    return b->mirror[which] + offset;
}

// The source is spoiled as soon as the call returns, since a host may reuse it.
static void set(Bench *b, int which, size_t offset, size_t size) {
    volatile char *source = memcpy(allocate(size), renew(b, which, offset, size), size);
    ggml_backend_tensor_set(b->t[which], (const char *)source, offset, size);
    for (size_t i = 0; i < size; i++) {
        source[i] = 0;
    }
    free((char *)source);
}

static void check_all(const Bench *b, const char *what) {
    for (int i = 0; i < TENSORS; i++) {
        compare_stored(what, b->mirror[i], b->t[i], 0, b->size);
    }
}

// Queues t[to] = -t[from] and does not wait.
static enum ggml_status queue_negation(Bench *b, ggml_backend_t backend, int from, int to) {
    struct ggml_context *ctx = new_context();
    struct ggml_cgraph *graph = ggml_new_graph(ctx);
    Tensor *y = ggml_neg(ctx, b->t[from]);
    CHECK(ggml_backend_tensor_alloc(b->buffer, y, b->t[to]->data) == GGML_STATUS_SUCCESS);
    ggml_build_forward_expand(graph, y);
    enum ggml_status status = ggml_backend_graph_compute_async(backend, graph);
    ggml_free(ctx); // The graph may be gone before its work starts.
    return status;
}

static void negate(Bench *b, ggml_backend_t backend, int from, int to) {
    CHECK(queue_negation(b, backend, from, to) == GGML_STATUS_SUCCESS);
    for (size_t i = 0; i < b->size / sizeof(float); i++) {
        ((float *)b->mirror[to])[i] = -((float *)b->mirror[from])[i];
    }
}

static void clear(Bench *b) {
    set(b, 1, 5, 40);
    ggml_backend_buffer_clear(b->buffer, 0x5a);
    for (int i = 0; i < TENSORS; i++) {
        memset(b->mirror[i], 0x5a, b->size);
    }
}

static void memset_ranges(Bench *b) {
    const size_t ranges[][2] = {{0, 1}, {3, 5}, {64, 256}, {401, b->size - 401}};
    set(b, 1, 0, 500);
    for (size_t i = 0; i < COUNT(ranges); i++) {
        ggml_backend_tensor_memset(b->t[1], (uint8_t)(0x81 + i), ranges[i][0], ranges[i][1]);
        memset(b->mirror[1] + ranges[i][0], (int)(0x81 + i), ranges[i][1]);
    }
}

// Once the buffer is cleared, new bytes must not be taken for the repacked ones that lay there.
static void clear_repacked(Bench *b) {
    struct ggml_cgraph *graph = ggml_new_graph(b->ctx);
    Tensor *x = new_tensor(b->ctx, F32, DIMS(b->t[0]->ne[0]));
    ggml_build_forward_expand(graph, ggml_mul_mat(b->ctx, b->t[0], x));
    ggml_backend_buffer_t activations = ggml_backend_alloc_ctx_tensors(b->ctx, subject.backend);
    ggml_backend_buffer_clear(activations, 0);
    CHECK(ggml_backend_graph_compute(subject.backend, graph) == GGML_STATUS_SUCCESS);
    ggml_backend_buffer_free(activations);
    clear(b);
    set(b, 0, 100, 1000);
}

// A loader's pieces take no notice of blocks.
static void async_pieces(Bench *b) {
    char *got = allocate(b->size);
    renew(b, 1, 0, b->size);
    for (size_t at = 0, piece = b->size / 7 + 1; at < b->size; at += piece) {
        size_t size = b->size - at < piece ? b->size - at : piece;
        ggml_backend_tensor_set_async(subject.backend, b->t[1], b->mirror[1] + at, at, size);
    }
    for (size_t at = 0, piece = b->size / 5 + 3; at < b->size; at += piece) {
        size_t size = b->size - at < piece ? b->size - at : piece;
        ggml_backend_tensor_get_async(subject.backend, b->t[1], got + at, at, size);
    }
    ggml_backend_synchronize(subject.backend);
    compare_bytes("asynchronous read", b->mirror[1], got, b->size);
    free(got);
}

static void pinned_memory(Bench *b) {
    ggml_backend_buffer_type_t type = ggml_backend_dev_host_buffer_type(subject.device);
    if (!CHECK(type != nullptr)) {
        return;
    }
    CHECK(strcmp(ggml_backend_buft_name(type), "KILN_Host") == 0);
    ggml_backend_buffer_t pinned = ggml_backend_buft_alloc_buffer(type, 2 * b->size);
    if (CHECK(pinned != nullptr) && CHECK(ggml_backend_buffer_is_host(pinned))) {
        CHECK(ggml_backend_buffer_get_type(pinned) == type);
        char *memory = memcpy(ggml_backend_buffer_get_base(pinned), renew(b, 0, 0, b->size), b->size);
        ggml_backend_tensor_set_async(subject.backend, b->t[0], memory, 0, b->size);
        negate(b, subject.backend, 0, 1);
        ggml_backend_tensor_get_async(subject.backend, b->t[1], memory + b->size, 0, b->size);
        ggml_backend_synchronize(subject.backend);
        compare_bytes("pinned read", b->mirror[1], memory + b->size, b->size);
    }
    ggml_backend_buffer_free(pinned);
}

static void events(Bench *b) {
    ggml_backend_event_t event = ggml_backend_event_new(subject.device);
    if (!CHECK(event != nullptr)) {
        return;
    }
    ggml_backend_t second = ggml_backend_dev_init(subject.device, nullptr);
    ggml_backend_event_wait(second, event); // It was never recorded, so neither call may block.
    ggml_backend_event_synchronize(event);

    char *got = allocate(b->size);
    for (int round = 0; round < 4; round++) {
        ggml_backend_tensor_set_async(subject.backend, b->t[0], renew(b, 0, 0, b->size), 0, b->size);
        negate(b, subject.backend, 0, 1);
        ggml_backend_event_record(event, subject.backend);
        ggml_backend_event_wait(second, event);
        negate(b, second, 1, 2);
        ggml_backend_tensor_get_async(second, b->t[2], got, 0, b->size);
        ggml_backend_event_record(event, second);
        ggml_backend_event_synchronize(event);
        compare_bytes("read after an event", b->mirror[2], got, b->size);
    }
    free(got);
    ggml_backend_free(second);
    ggml_backend_event_free(event);
}

static void copy_between_backends(Bench *b) {
    ggml_backend_t second = ggml_backend_dev_init(subject.device, nullptr);
    for (int round = 0; round < 4; round++) {
        set(b, 0, 0, b->size);
        negate(b, subject.backend, 0, 1);
        ggml_backend_tensor_copy_async(subject.backend, second, b->t[1], b->t[2]);
        memcpy(b->mirror[2], b->mirror[1], b->size);
        negate(b, second, 2, 0);
        ggml_backend_synchronize(second);
        check_all(b, "after a copy between backends");
    }
    ggml_backend_free(second);
}

// Kiln holds back small writes to a compute buffer until the next launch. The cases below come between the two.
static void staged_then_read(Bench *b) {
    set(b, 0, 8, 100);
    compare_stored("read of a staged write", b->mirror[0], b->t[0], 50, 200);
    set(b, 0, 0, b->size);
    char *got = allocate(b->size);
    ggml_backend_tensor_get_async(subject.backend, b->t[0], got, 0, b->size);
    ggml_backend_synchronize(subject.backend);
    compare_bytes("asynchronous read of a staged write", b->mirror[0], got, b->size);
    free(got);
}

static void staged_then_copied(Bench *b) {
    set(b, 0, 0, b->size);
    set(b, 1, 4, 64);
    ggml_backend_tensor_copy(b->t[0], b->t[1]);
    memcpy(b->mirror[1], b->mirror[0], b->size);
}

static void staged_then_copied_to_itself(Bench *b) {
    Tensor alias = *b->t[0];
    set(b, 0, 4, 64);
    ggml_backend_tensor_copy(b->t[0], &alias);
    negate(b, subject.backend, 0, 1);
    ggml_backend_synchronize(subject.backend);
}

static void staged_then_overwritten(Bench *b) {
    set(b, 0, 0, 400);
    set(b, 0, 100, 100);
    set(b, 0, 152, 400);
    set(b, 0, 100, 100);
    set(b, 1, 1, 3);
    set(b, 1, 0, b->size);
    set(b, 2, 0, 64);
    ggml_backend_tensor_set_async(subject.backend, b->t[2], renew(b, 2, 32, 64), 32, 64);
    negate(b, subject.backend, 0, 1);
    ggml_backend_synchronize(subject.backend);
}

// More writes than any ring holds, between one launch and the next.
static void staged_many_times(Bench *b) {
    for (size_t i = 0; i < 3000; i++) {
        set(b, 0, i * 52 % (b->size - 256), 4 + i % 64 * 4);
        if (i % 1000 == 999) {
            negate(b, subject.backend, 0, 1 + (int)(i / 1000 % 2));
            ggml_backend_synchronize(subject.backend);
        }
    }
}

static void staged_then_freed(Bench *b) {
    struct ggml_context *ctx = new_context();
    Tensor *doomed = ggml_dup_tensor(ctx, b->t[0]);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(ctx, subject.backend);
    ggml_backend_buffer_set_usage(buffer, GGML_BACKEND_BUFFER_USAGE_COMPUTE);
    upload(doomed, b->mirror[0]);
    ggml_backend_buffer_free(buffer);
    ggml_free(ctx);
    negate(b, subject.backend, 0, 1);
    ggml_backend_synchronize(subject.backend);
}

static void allocate_a_petabyte(void *buffer_type) {
    CHECK(ggml_backend_buft_alloc_buffer(buffer_type, (size_t)1 << 50) == nullptr);
}

static void absurd_allocation(Bench *b) {
    check_one_message(allocate_a_petabyte, ggml_backend_dev_buffer_type(subject.device), "alloc");
    negate(b, subject.backend, 0, 1); // The device must go on working.
    ggml_backend_synchronize(subject.backend);
}

static void fail_to_compute(void *bench) { CHECK(queue_negation(bench, subject.backend, 0, 1) == GGML_STATUS_FAILED); }

static void failed_module_load(Bench *b) { check_one_message(fail_to_compute, b, "kernel"); }

static void synchronize(void *backend) { ggml_backend_synchronize(backend); }

// What was read from a lost device, or is read later, must not pass for a result.
static void lost_device(Bench *b) {
    float value = 0;
    CHECK(queue_negation(b, subject.backend, 0, 1) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get_async(subject.backend, b->t[1], &value, 0, sizeof value);
    check_one_message(synchronize, subject.backend, "failed");
    CHECK(isnan(value));
    check_one_message(fail_to_compute, b, "restart");
    for (int i = 0; i < TENSORS; i++) {
        memset(b->mirror[i], 0xff, b->size);
    }
}

#define ANY GGML_BACKEND_BUFFER_USAGE_ANY
#define WEIGHTS GGML_BACKEND_BUFFER_USAGE_WEIGHTS
#define COMPUTE GGML_BACKEND_BUFFER_USAGE_COMPUTE

static const Behaviour behaviours[] = {
    {"clear", clear, ANY, F32, {1001}},
    {"clear/staged", clear, COMPUTE, F32, {1001}},
    {"clear/repacked", clear_repacked, WEIGHTS, Q4_K, {512, 48}},
    {"memset", memset_ranges, ANY, F16, {1001}},
    {"memset/staged", memset_ranges, COMPUTE, F16, {1001}},
    {"async-pieces/small", async_pieces, COMPUTE, Q8_0, {96, 9}},
    {"async-pieces/weights", async_pieces, WEIGHTS, Q6_K, {4096, 2500}},
    {"pinned-memory", pinned_memory, COMPUTE, F32, {100001}, KILN_ONLY},
    {"events", events, ANY, F32, {1000001}, KILN_ONLY},
    {"copy-between-backends", copy_between_backends, COMPUTE, F32, {300001}},
    {"staged/then-read", staged_then_read, COMPUTE, F32, {257}},
    {"staged/then-copied", staged_then_copied, COMPUTE, F32, {257}},
    {"staged/then-copied-to-itself", staged_then_copied_to_itself, COMPUTE, F32, {257}},
    {"staged/then-overwritten", staged_then_overwritten, COMPUTE, F32, {257}},
    {"staged/then-overwritten-by-a-large-write", staged_then_overwritten, COMPUTE, F32, {3000001}},
    {"staged/many-times", staged_many_times, COMPUTE, F32, {1024}},
    {"staged/then-freed", staged_then_freed, COMPUTE, F32, {257}},
    {"absurd-allocation", absurd_allocation, ANY, F32, {257}, KILN_ONLY},
};

static void run_behaviour(const void *params) {
    const Behaviour *p = params;
    Bench b = {.ctx = new_context(), .random = random_from(p->name, 0)};
    for (int i = 0; i < TENSORS; i++) {
        b.t[i] = new_tensor(b.ctx, p->type, p->ne);
    }
    b.size = ggml_nbytes(b.t[0]);
    b.buffer = ggml_backend_alloc_ctx_tensors(b.ctx, subject.backend);
    if (CHECK(b.buffer != nullptr)) {
        ggml_backend_buffer_set_usage(b.buffer, p->usage);
        for (int i = 0; i < TENSORS; i++) {
            b.mirror[i] = allocate(b.size);
            set(&b, i, 0, b.size);
        }
        check_all(&b, "at the start");
        p->run(&b);
        check_all(&b, "at the end");
    }
    for (int i = 0; i < TENSORS; i++) {
        free(b.mirror[i]);
    }
    ggml_backend_buffer_free(b.buffer);
    ggml_free(b.ctx);
}

static void device_properties(const void *) {
    struct ggml_backend_dev_props props;
    ggml_backend_dev_get_props(subject.device, &props);
    CHECK(props.name && strcmp(props.name, ggml_backend_dev_name(subject.device)) == 0);
    CHECK(props.description && props.description[0] != '\0');
    CHECK(props.type == GGML_BACKEND_DEVICE_TYPE_GPU || props.type == GGML_BACKEND_DEVICE_TYPE_IGPU);
    CHECK(props.memory_free > 0 && props.memory_free <= props.memory_total);
    CHECK(props.caps.async && props.caps.host_buffer && props.caps.events);
    // Hosts compare PCI addresses as lower-case text.
    CHECK(!props.device_id || strspn(props.device_id, "0123456789abcdef:.") == strlen("0000:00:00.0"));
    CHECK(strcmp(ggml_backend_reg_name(ggml_backend_dev_backend_reg(subject.device)), "Kiln") == 0);
    CHECK(ggml_backend_get_device(subject.backend) == subject.device);

    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(subject.device);
    size_t alignment = ggml_backend_buft_get_alignment(type);
    CHECK(alignment >= sizeof(float) && (alignment & (alignment - 1)) == 0);
    CHECK(ggml_backend_buft_get_device(type) == subject.device);
    CHECK(!ggml_backend_buft_is_host(type));
    CHECK(ggml_backend_dev_supports_buft(subject.device, type));
    CHECK(!ggml_backend_dev_supports_buft(subject.device, ggml_backend_cpu_buffer_type()));
}

static void offloading(const void *) {
    struct ggml_context *ctx = new_context();
    Tensor *w = ggml_new_tensor_2d(ctx, Q8_0, 64, 64), *experts = ggml_new_tensor_3d(ctx, Q8_0, 64, 64, 40);
    for (int tokens = 1; tokens <= 32; tokens += 31) {
        Tensor *x = ggml_new_tensor_2d(ctx, F32, 64, tokens), *ids = ggml_new_tensor_2d(ctx, I32, 32, tokens);
        Tensor *routed = ggml_mul_mat_id(ctx, experts, ggml_reshape_3d(ctx, x, 64, 1, tokens), ids);
        CHECK(ggml_backend_dev_offload_op(subject.device, ggml_mul_mat(ctx, w, x)) == (tokens > 1));
        CHECK(ggml_backend_dev_offload_op(subject.device, routed) == (tokens > 1));
        Tensor *gained =
            ggml_mul(ctx, ggml_new_tensor_3d(ctx, F32, 128, 64, tokens), ggml_new_tensor_1d(ctx, F32, 128));
        CHECK(ggml_backend_dev_offload_op(subject.device, gained) == (tokens > 1));
        CHECK(
            !ggml_backend_dev_offload_op(subject.device, ggml_get_rows(ctx, w, ggml_new_tensor_1d(ctx, I32, tokens))));
    }
    ggml_free(ctx);
}

static void repeated_load(const void *) {
    size_t devices = ggml_backend_dev_count();
    CHECK(ggml_backend_load(subject.plugin_path) == ggml_backend_dev_backend_reg(subject.device));
    CHECK(ggml_backend_dev_count() == devices);
    CHECK(ggml_backend_dev_by_name(ggml_backend_dev_name(subject.device)) == subject.device);
}

void add_backend_cases() {
    FOR_EACH(Behaviour, row, behaviours) {
        add_case((Case){.run = run_behaviour, PARAMS(*row), .flags = row->flags}, "backend/%s", row->name);
    }
    add_case((Case){.run = device_properties, .flags = KILN_ONLY}, "backend/device-properties");
    add_case((Case){.run = offloading, .flags = KILN_ONLY}, "backend/offloading");
    add_case((Case){.run = repeated_load, .flags = KILN_ONLY}, "backend/repeated-load");
    if (getenv("KILN_STAND_IN_FAULT")) { // Only the stand-in driver can be made to fail.
        static const Behaviour faults[] = {{"failed-module-load", failed_module_load, ANY, F32, {257}},
                                           {"lost-device", lost_device, ANY, F32, {257}}};
        FOR_EACH(Behaviour, row, faults) {
            add_case((Case){.run = run_behaviour, PARAMS(*row)}, "backend/%s", row->name);
        }
    }
}
