// Faults that other backends have shipped and that need more than a graph: tensors beyond 4 GiB, contexts that work at
// the same time, and a device that is nearly full. docs/testing.md lists the kinds.
#include "cases.h"

#include "harness/compare.h"
#include "harness/reference.h"
#include "harness/runner.h"
#include "random_graph.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB(count) ((size_t)(count) << 20)

static size_t free_memory() {
    size_t available = 0, total = 0;
    ggml_backend_dev_memory(subject.device, &available, &total);
    return available;
}

static ggml_backend_buffer_t take(size_t size) {
    return ggml_backend_buft_alloc_buffer(ggml_backend_dev_buffer_type(subject.device), size);
}

// A graph over one tall tensor, each of whose rows alone decides a row of the result, or a column of a product's.
typedef struct Tall {
    const char *name;
    Tensor *(*apply)(struct ggml_context *ctx, Tensor *tall, Tensor *x);
    Type type;
    int64_t length, rows;
    int columns; // Of the other operand, for a product.
    double limit;
} Tall;

enum { PROBED_ROWS = 32 };

// Only its first and last rows are written; the rest are zero.
typedef struct Probe {
    struct ggml_context *ctx;
    struct ggml_cgraph *graph;
    Tensor *tall, *x, *result;
} Probe;

static Probe describe(const Tall *p, int64_t rows) {
    Probe probe = {new_context()};
    probe.graph = ggml_new_graph(probe.ctx);
    probe.tall = new_tensor(probe.ctx, p->type, DIMS(p->length, rows));
    probe.x = new_tensor(probe.ctx, F32, DIMS(p->length, p->columns));
    probe.result = p->apply(probe.ctx, probe.tall, probe.x);
    ggml_build_forward_expand(probe.graph, probe.result);
    return probe;
}

static void check_rows(const Tall *p, const Probe *whole, const Probe *small, int64_t first) {
    size_t size = ggml_nbytes(small->result), piece = p->columns ? small->result->nb[1] : size;
    char *got = allocate(size);
    for (size_t i = 0; i < size / piece; i++) {
        ggml_backend_tensor_get(whole->result, got + i * piece, i * whole->result->nb[1] + first * piece / PROBED_ROWS,
                                piece);
    }
    compare_values(first ? "last rows" : "first rows", small->result, got, p->limit);
    free(got);
}

// Returns the computation's status. `squeeze` runs just before it.
static enum ggml_status probe_tall(const Tall *p, void (*squeeze)(void *), void *argument) {
    Probe whole = describe(p, p->rows), small = describe(p, PROBED_ROWS);
    ggml_backend_buffer_t reference =
        ggml_backend_alloc_ctx_tensors_from_buft(small.ctx, ggml_backend_cpu_buffer_type());
    ggml_backend_buffer_t own = take(ggml_nbytes(whole.tall)), rest = nullptr;
    if (own) {
        ggml_backend_buffer_set_usage(own, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        ggml_backend_tensor_alloc(own, whole.tall, ggml_backend_buffer_get_base(own));
        rest = ggml_backend_alloc_ctx_tensors(whole.ctx, subject.backend);
    }
    enum ggml_status status = GGML_STATUS_ALLOC_FAILED;
    if (rest) {
        Random random = random_from(p->name, 0);
        const int64_t firsts[] = {0, p->rows - PROBED_ROWS};
        ggml_backend_buffer_clear(own, 0);
        fill_random(small.x, &random, -1, 1);
        upload(whole.x, small.x->data);
        Random again = random;
        FOR_EACH(int64_t, first, firsts) {
            fill_random(small.tall, &random, -1, 1);
            ggml_backend_tensor_set(whole.tall, small.tall->data, *first * whole.tall->nb[1], ggml_nbytes(small.tall));
        }
        if (squeeze) {
            squeeze(argument);
        }
        status = ggml_backend_graph_compute(subject.backend, whole.graph);
        for (size_t i = 0; i < COUNT(firsts) && status == GGML_STATUS_SUCCESS; i++) {
            fill_random(small.tall, &again, -1, 1);
            compute_reference(small.graph);
            check_rows(p, &whole, &small, firsts[i]);
        }
    }
    ggml_backend_buffer_free(rest);
    ggml_backend_buffer_free(own);
    ggml_backend_buffer_free(reference);
    ggml_free(whole.ctx);
    ggml_free(small.ctx);
    return status;
}

static Tensor *to_halves(struct ggml_context *ctx, Tensor *t, Tensor *) { return ggml_cast(ctx, t, F16); }
static Tensor *to_floats(struct ggml_context *ctx, Tensor *t, Tensor *) { return ggml_cast(ctx, t, F32); }
static Tensor *normed(struct ggml_context *ctx, Tensor *t, Tensor *) { return ggml_rms_norm(ctx, t, 0.1F); }
static Tensor *softened(struct ggml_context *ctx, Tensor *t, Tensor *) { return ggml_soft_max(ctx, t); }
static Tensor *negated(struct ggml_context *ctx, Tensor *t, Tensor *) { return ggml_neg(ctx, t); }
static Tensor *joined(struct ggml_context *ctx, Tensor *t, Tensor *) { return ggml_concat(ctx, t, t, 0); }

static const Tall huge[] = {
    {"cpy/2-gib", to_halves, F32, 131072, 4100, 0, 1e-6},
    {"cpy/2-billion-elements", to_floats, Q4_0, 131072, 16400, 0, F32_LIMIT},
    {"neg/4-billion-elements", negated, F16, 131072, 32800, 0, F32_LIMIT},
    {"rms_norm", normed, F32, 8192, 131200, 0, F32_LIMIT},
    {"soft_max", softened, F32, 131072, 8224, 0, F32_LIMIT},
    {"concat", joined, F16, 131072, 8224, 0, F32_LIMIT},
    {"product/q8_0/1", ggml_mul_mat, Q8_0, 4096, 1000000, 1, 1e-4},
    {"product/q8_0/4", ggml_mul_mat, Q8_0, 4096, 1000000, 4, 1e-4},
    {"product/q4_K/40", ggml_mul_mat, Q4_K, 8192, 1000000, 40, 1e-4},
    {"product/f16/1", ggml_mul_mat, F16, 4096, 530000, 1, 2e-6},
    {"product/f16/40", ggml_mul_mat, F16, 4096, 530000, 40, 2e-6},
    {"product/f32/9", ggml_mul_mat, F32, 4096, 270000, 9, COARSE_LIMIT},
    {"product/huge-result", ggml_mul_mat, Q8_0, 256, 2200000, 512, 1e-4},
};

// A device may refuse so large a buffer, but only if it has said that it would.
static void run_huge(const void *params) {
    enum ggml_status status = probe_tall(params, nullptr, nullptr);
    size_t largest = ggml_backend_buft_get_max_size(ggml_backend_dev_buffer_type(subject.device));
    CHECK(status == GGML_STATUS_SUCCESS || (status == GGML_STATUS_ALLOC_FAILED && largest < MIB(20 << 10)));
}

enum { MOST_BALLAST = 256 };

typedef struct Ballast {
    ggml_backend_buffer_t buffers[MOST_BALLAST];
    int count;
} Ballast;

static void take_all_but_32_mib(void *argument) {
    Ballast *ballast = argument;
    for (size_t piece = MIB(2048); piece >= MIB(2) && ballast->count < MOST_BALLAST;) {
        if (free_memory() >= piece + MIB(32) && (ballast->buffers[ballast->count] = take(piece))) {
            ballast->count++;
        } else {
            piece /= 4;
        }
    }
    CHECK(free_memory() < MIB(64));
}

// The backend is new, so it has no scratch memory yet. Whatever came of the first try, the second has room.
static void run_nearly_full(const void *params) {
    const Tall p = {"full", ggml_mul_mat, Q8_0, 4096, 32000, *(const int *)params, product_limit(Q8_0)};
    Ballast ballast = {};
    ggml_backend_free(subject.backend);
    subject.backend = ggml_backend_dev_init(subject.device, nullptr);
    CHECK(probe_tall(&p, take_all_but_32_mib, &ballast) != GGML_STATUS_ABORTED);
    while (ballast.count) {
        ggml_backend_buffer_free(ballast.buffers[--ballast.count]);
    }
    CHECK(probe_tall(&p, nullptr, nullptr) == GGML_STATUS_SUCCESS);
}

static void run_free_figure(const void *) {
    size_t before = free_memory();
    ggml_backend_buffer_t buffer = take(MIB(1024));
    size_t during = free_memory();
    ggml_backend_buffer_free(buffer);
    CHECK(buffer && during + MIB(1000) < before && during + MIB(1100) > before);
    CHECK(free_memory() + MIB(16) > before);
}

static void take_until_refused(void *argument) {
    Ballast *ballast = argument;
    size_t piece = free_memory() / 8;
    while (ballast->count < 10 && (ballast->buffers[ballast->count] = take(piece))) {
        ballast->count++;
    }
}

// A model's buffers each fit, but not all together. Their bytes are never touched.
static void run_too_much(const void *) {
    Ballast ballast = {};
    check_one_message(take_until_refused, &ballast, "MiB free");
    CHECK(ballast.count >= 6 && ballast.count <= 8);
    while (ballast.count) {
        ggml_backend_buffer_free(ballast.buffers[--ballast.count]);
    }
}

enum { CONTEXTS = 3, ROUNDS = 100 };

static void *run_random_graph(void *recipe) {
    Case test = {.build = build_random, .params = recipe, .limit = 3e-3, .flags = ALIASED | SCHEDULED, .steps = 12};
    run_graph_case_on_new_backend(&test);
    return nullptr;
}

// Each loads, repacks, plans, replays and frees while the others do.
static void run_contexts(const void *) {
    pthread_t threads[CONTEXTS];
    Recipe recipes[CONTEXTS];
    for (int i = 0; i < CONTEXTS; i++) {
        recipes[i] = (Recipe){i % 2, Q8_0};
        if (pthread_create(&threads[i], nullptr, run_random_graph, &recipes[i]) != 0) {
            die("cannot start a thread");
        }
    }
    for (int i = 0; i < CONTEXTS; i++) {
        pthread_join(threads[i], nullptr);
    }
}

typedef struct Side {
    ggml_backend_t backend;
    struct ggml_context *ctx;
    struct ggml_cgraph *graph;
    ggml_backend_buffer_t buffer;
    Tensor *x, *y;
} Side;

static Side open_side(ggml_backend_dev_t device, bool multiplies) {
    Side side = {ggml_backend_dev_init(device, nullptr), new_context()};
    side.graph = ggml_new_graph(side.ctx);
    side.x = new_tensor(side.ctx, F32, DIMS(128, 128));
    side.y = (multiplies ? ggml_mul_mat : ggml_add)(side.ctx, side.x, side.x);
    ggml_build_forward_expand(side.graph, side.y);
    side.buffer = ggml_backend_alloc_ctx_tensors(side.ctx, side.backend);
    return side;
}

// The copy is asked for while the product is in flight. With one device, the second side is another context on it.
static void run_handover(const void *) {
    ggml_backend_dev_t other = ggml_backend_dev_by_name("KILN1");
    Side sides[] = {open_side(subject.device, true), open_side(other ? other : subject.device, false)};
    Tensor dense = *sides[0].x;
    dense.data = allocate(ggml_nbytes(&dense));
    for (int round = 1; round <= ROUNDS && !has_failed(); round++) {
        fill_random(&dense, &(Random){}, (float)round, (float)round);
        upload(sides[0].x, dense.data);
        CHECK(ggml_backend_graph_compute_async(sides[0].backend, sides[0].graph) == GGML_STATUS_SUCCESS);
        ggml_backend_tensor_copy_async(sides[0].backend, sides[1].backend, sides[0].y, sides[1].x);
        CHECK(ggml_backend_graph_compute(sides[1].backend, sides[1].graph) == GGML_STATUS_SUCCESS);
        float wanted = 2.0F * 128 * (float)(round * round);
        fill_random(&dense, &(Random){}, wanted, wanted);
        compare_stored("the sum", dense.data, sides[1].y, 0, ggml_nbytes(&dense));
    }
    free(dense.data);
    FOR_EACH(Side, side, sides) {
        ggml_backend_free(side->backend);
        ggml_backend_buffer_free(side->buffer);
        ggml_free(side->ctx);
    }
}

void add_field_memory_cases() {
    FOR_EACH(Tall, row, huge) {
        add_case((Case){.run = run_huge, PARAMS(*row), .flags = LARGE | ALONE}, "field/4-huge/%s", row->name);
    }
    add_case((Case){.run = run_contexts}, "field/9-contexts/threads");
    add_case((Case){.run = run_handover}, "field/9-contexts/handover");
    static const int columns[] = {1, 512};
    FOR_EACH(int, count, columns) {
        add_case((Case){.run = run_nearly_full, PARAMS(*count), .flags = LARGE | ALONE | KILN_ONLY},
                 "field/10-memory/nearly-full/%d", *count);
    }
    add_case((Case){.run = run_too_much, .flags = ALONE | KILN_ONLY}, "field/10-memory/too-much");
    add_case((Case){.run = run_free_figure, .flags = ALONE | KILN_ONLY}, "field/10-memory/free-figure");
}
