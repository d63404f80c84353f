// Memory on two devices. model.c splits whole models over them.
#include "cases.h"

#include "harness/compare.h"

#include <ggml-alloc.h>
#include <math.h>
#include <stdlib.h>

static void *random_bytes(const Tensor *t, Random *random) {
    Tensor filled = *t;
    filled.data = allocate(ggml_nbytes(t));
    fill_random(&filled, random, -1, 1);
    return filled.data;
}

// Nothing waits between the steps, and each round overwrites what the one before has sent.
static void copy_there_and_back(const void *params) {
    enum { ROUNDS = 3 };
    const int64_t length = *(const int64_t *)params;
    ggml_backend_t here = subject.backend, there = ggml_backend_init_by_name("KILN1", nullptr);
    struct ggml_context *near = new_context(), *far = new_context();
    Tensor *source = new_tensor(near, F32, DIMS(length)), *visitor = ggml_dup_tensor(far, source), *returned[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        returned[i] = ggml_dup_tensor(near, source);
    }
    ggml_backend_buffer_t buffers[] = {ggml_backend_alloc_ctx_tensors(near, here),
                                       ggml_backend_alloc_ctx_tensors(far, there)};
    Random random = random_from("copies", 0);
    void *sent[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        sent[i] = random_bytes(source, &random);
        ggml_backend_tensor_set_async(here, source, sent[i], 0, ggml_nbytes(source));
        ggml_backend_tensor_copy_async(here, there, source, visitor);
        ggml_backend_tensor_copy_async(there, here, visitor, returned[i]);
    }
    ggml_backend_synchronize(here);
    for (int i = 0; i < ROUNDS; i++) {
        compare_stored("after two copies", sent[i], returned[i], 0, ggml_nbytes(source));
        free(sent[i]);
    }
    ggml_backend_free(there);
    ggml_backend_buffer_free(buffers[0]);
    ggml_backend_buffer_free(buffers[1]);
    ggml_free(near);
    ggml_free(far);
}

// A direct copy cannot tell the receiver that what it got was never computed.
static void lose_the_sender(const void *) {
    ggml_backend_t here = subject.backend, there = ggml_backend_init_by_name("KILN1", nullptr);
    struct ggml_context *near = new_context(), *far = new_context();
    Tensor *result = ggml_neg(near, new_tensor(near, F32, DIMS(1))), *visitor = ggml_dup_tensor(far, result);
    struct ggml_cgraph *graph = ggml_new_graph(near);
    ggml_build_forward_expand(graph, result);
    ggml_backend_buffer_t buffers[] = {ggml_backend_alloc_ctx_tensors(near, here),
                                       ggml_backend_alloc_ctx_tensors(far, there)};
    for (int lost = 0; lost < 2; lost++) {
        float value = 0;
        CHECK(!lost || ggml_backend_graph_compute_async(here, graph) == GGML_STATUS_SUCCESS);
        ggml_backend_tensor_copy_async(here, there, result, visitor);
        ggml_backend_tensor_get_async(there, visitor, &value, 0, sizeof value);
        ggml_backend_synchronize(here);
        ggml_backend_synchronize(there);
        CHECK(!isnan(value) == !lost);
    }
    ggml_backend_free(there);
    ggml_backend_buffer_free(buffers[0]);
    ggml_backend_buffer_free(buffers[1]);
    ggml_free(near);
    ggml_free(far);
}

static double free_memory(const char *device) {
    size_t available, total;
    ggml_backend_dev_memory(ggml_backend_dev_by_name(device), &available, &total);
    return (double)available;
}

static void split_in_shares(const void *) {
    const float shares[16] = {1, 3}, all_on_one[16] = {0, 1};
    ggml_backend_split_buffer_type_t split_type = (ggml_backend_split_buffer_type_t)ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(subject.device), "ggml_backend_split_buffer_type");
    CHECK(split_type(0, shares) == split_type(0, shares) && split_type(0, all_on_one) == nullptr);

    struct ggml_context *ctx = new_context();
    Tensor *tall = new_tensor(ctx, F32, DIMS(1024, 8191)), *row = new_tensor(ctx, F32, DIMS(1024));
    const double before = free_memory("KILN1");
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(ctx, split_type(0, shares));
    const double share = (before - free_memory("KILN1")) / (double)ggml_nbytes(tall);
    CHECK(share > 0.7 && share < 0.85);

    Random random = random_from("shares", 0);
    void *bytes = random_bytes(tall, &random);
    upload(tall, bytes);
    upload(row, bytes);
    compare_stored("across both devices", bytes, tall, 12345, ggml_nbytes(tall) - 23456);
    compare_stored("a single row", bytes, row, 0, ggml_nbytes(row));
    CHECK(ggml_backend_dev_supports_op(subject.device, ggml_mul_mat(ctx, tall, new_tensor(ctx, F32, DIMS(1024)))));
    CHECK(!ggml_backend_dev_supports_op(subject.device, ggml_mul_mat(ctx, tall, row)));
    CHECK(!ggml_backend_dev_supports_op(subject.device, ggml_get_rows(ctx, tall, new_tensor(ctx, I32, DIMS(1)))));
    free(bytes);
    ggml_backend_buffer_free(buffer);
    ggml_free(ctx);
}

void add_device_cases() {
    static const int64_t lengths[] = {1001, 17000001}; // The second takes two turns through host memory.
    FOR_EACH(int64_t, length, lengths) {
        add_case((Case){.run = copy_there_and_back, PARAMS(*length), .flags = TWO_DEVICES}, "devices/copy/%ld",
                 (long)*length);
    }
    add_case((Case){.run = split_in_shares, .flags = TWO_DEVICES | ALONE}, "devices/shares");
    if (getenv("KILN_STAND_IN_FAULT")) { // Only the stand-in driver can be made to fail.
        add_case((Case){.run = lose_the_sender, .flags = TWO_DEVICES}, "devices/lost-sender");
    }
}
