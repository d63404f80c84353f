// Products repack a weight in place. Every other way to reach it must still see the bytes that were written.
#include "cases.h"

#include "harness/compare.h"
#include "harness/runner.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

typedef struct Shape {
    Type type;
    int64_t depth, rows;
    unsigned flags;
} Shape;

// Rows beyond a multiple of 16 stay as they were, and a depth of 576 ends in a short tile.
static const Shape shapes[] = {
    {F32, 512, 48},  {F16, 512, 48},  {Q4_0, 512, 48}, {Q5_0, 576, 33},          {Q8_0, 576, 33},
    {Q4_K, 512, 48}, {Q6_K, 512, 48}, {Q4_K, 256, 41}, {Q4_0, 4096, 256, LARGE}, {Q6_K, 4096, 4105, LARGE},
};

// The builder makes these first, in this order.
enum { THE_WEIGHT, OTHER_WEIGHT, SPARE };

static Tensor *device(Graph *g, int which) { return &g->kept[which].device; }

static char *mirror(Graph *g, int which) { return g->kept[which].host.data; }

static size_t size(Graph *g) { return ggml_nbytes(device(g, THE_WEIGHT)); }

static size_t row_size(Graph *g) { return device(g, THE_WEIGHT)->nb[1]; }

static void read_whole(Graph *g) {
    compare_stored("whole read", mirror(g, THE_WEIGHT), device(g, THE_WEIGHT), 0, size(g));
}

static void read_part(Graph *g) {
    compare_stored("partial read", mirror(g, THE_WEIGHT), device(g, THE_WEIGHT), 15 * row_size(g) + 7, 2 * row_size(g));
}

static void read_async(Graph *g) {
    char *got = allocate(size(g));
    ggml_backend_tensor_get_async(subject.backend, device(g, THE_WEIGHT), got, 3, size(g) - 3);
    ggml_backend_synchronize(subject.backend);
    compare_bytes("asynchronous read", mirror(g, THE_WEIGHT) + 3, got, size(g) - 3);
    free(got);
}

// Takes the other weight's bytes at the same place, so that even a cut block keeps finite scales.
static const char *splice(Graph *g, size_t offset, size_t length) {
    return memcpy(mirror(g, THE_WEIGHT) + offset, mirror(g, OTHER_WEIGHT) + offset, length);
}

static void write_part(Graph *g) {
    size_t offset = 14 * row_size(g) + 20;
    ggml_backend_tensor_set(device(g, THE_WEIGHT), splice(g, offset, 3 * row_size(g)), offset, 3 * row_size(g));
}

static void write_async(Graph *g) {
    size_t offset = size(g) - 2 * row_size(g) - 12;
    size_t length = size(g) - offset;
    ggml_backend_tensor_set_async(subject.backend, device(g, THE_WEIGHT), splice(g, offset, length), offset, length);
}

static void write_whole(Graph *g) {
    fill_random(&g->kept[THE_WEIGHT].host, &g->random, -1, 1);
    upload(device(g, THE_WEIGHT), mirror(g, THE_WEIGHT));
}

static void zero_rows(Graph *g) {
    memset(mirror(g, THE_WEIGHT) + 3 * row_size(g), 0, 2 * row_size(g));
    ggml_backend_tensor_memset(device(g, THE_WEIGHT), 0, 3 * row_size(g), 2 * row_size(g));
}

static void copy(Graph *g, int from, int to) {
    memcpy(mirror(g, to), mirror(g, from), size(g));
    ggml_backend_tensor_copy(device(g, from), device(g, to));
}

static void copy_out(Graph *g) {
    copy(g, THE_WEIGHT, SPARE);
    compare_stored("copy", mirror(g, SPARE), device(g, SPARE), 0, size(g));
}

static void copy_in(Graph *g) { copy(g, OTHER_WEIGHT, THE_WEIGHT); }

typedef enum Reader { PRODUCT, OTHER_PRODUCT, LOOKUP, LATER_ROWS, SHORTER_ROWS, RESHAPED } Reader;

// Each access finds the weight freshly multiplied, and the product after it shows that no stale plan survives.
static const struct Access {
    int columns;
    void (*prepare)(Graph *g);
    Reader reader;
} accesses[] = {
    {64},
    {1},
    {64},
    {2},
    {8},
    {9},
    {1, read_whole},
    {1, read_part},
    {1, read_async},
    {1, write_part},
    {64, write_async},
    {1, zero_rows},
    {1, copy_out},
    {1, nullptr, OTHER_PRODUCT},
    {1, copy_in},
    {1, write_whole},
    {1, nullptr, LOOKUP},
    {1},
    {1, nullptr, LATER_ROWS},
    {1},
    {1, nullptr, SHORTER_ROWS},
    {1, nullptr, RESHAPED},
    {64},
};

static void build_access(Graph *g, const void *params) {
    const Shape *p = params;
    const struct Access *access = &accesses[g->step];
    Tensor *w = kept(g, WEIGHT, p->type, DIMS(p->depth, p->rows), -1, 1);
    Tensor *other = kept(g, WEIGHT, p->type, w->ne, -1, 1);
    kept(g, STATE, p->type, w->ne, -1, 1);
    g->prepare = access->prepare;
    switch (access->reader) {
    case LOOKUP: expect(g, ggml_get_rows(g->ctx, w, indices(g, I32, DIMS(p->rows), p->rows))); break;
    case OTHER_PRODUCT: w = other; break;
    case LATER_ROWS: w = ggml_view_2d(g->ctx, w, p->depth, p->rows - 5, w->nb[1], 5 * w->nb[1]); break;
    case SHORTER_ROWS:
        w = ggml_view_2d(g->ctx, w, 256, p->rows, w->nb[1], w->nb[1] - ggml_row_size(p->type, 256));
        break;
    case RESHAPED: w = ggml_view_2d(g->ctx, w, 2 * p->depth, p->rows / 2, 2 * w->nb[1], 0); break;
    case PRODUCT: break;
    }
    expect(g, ggml_mul_mat(g->ctx, w, input(g, F32, DIMS(w->ne[0], access->columns))));
}

enum { THREADS = 2, SHARED_WEIGHTS = 6, ROUNDS = 12 };

// Step 0 only loads the weights. After it, one thread repacks a weight while the other has products in flight.
static void build_shared(Graph *g, const void *) {
    Tensor *x = input(g, F32, DIMS(512, g->step % 3 ? 1 : 33));
    for (int i = 0; i < SHARED_WEIGHTS; i++) {
        Tensor *w = matrix(g, Q4_K, 512, 48);
        if (g->step > 0 && i == g->step / 3 % SHARED_WEIGHTS) {
            x = ggml_mul_mat(g->ctx, w, x);
        }
    }
    expect(g, ggml_neg(g->ctx, x));
}

typedef struct Worker {
    Runner runner;
    int index;
} Worker;

static void *work(void *argument) {
    Worker *worker = argument;
    for (int round = 1; round <= ROUNDS && !has_failed(); round++) {
        run_step(&worker->runner, round * THREADS + worker->index);
    }
    return nullptr;
}

static void run_threads(const void *) {
    Case test = {.build = build_shared, .limit = product_limit(Q4_K), .flags = ALIASED};
    Store store = {};
    Worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (Worker){runner_open(&test, &store, ggml_backend_dev_init(subject.device, nullptr)), i};
    }
    run_step(&workers[0].runner, 0);
    for (int i = 0; i < THREADS; i++) {
        if (pthread_create(&threads[i], nullptr, work, &workers[i]) != 0) {
            die("cannot start a thread");
        }
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], nullptr);
        runner_close(&workers[i].runner);
        ggml_backend_free(workers[i].runner.backend);
    }
    store_close(&store);
}

void add_repack_cases() {
    FOR_EACH(Shape, row, shapes) {
        add_case((Case){.build = build_access, PARAMS(*row), product_limit(row->type), row->flags, COUNT(accesses)},
                 "backend/repacked/%s/k%d-m%d", ggml_type_name(row->type), (int)row->depth, (int)row->rows);
    }
    for (Type type = 0; type < GGML_TYPE_COUNT; type++) {
        Shape row = {type, 1024, 48};
        if (is_weight_type(type)) {
            add_case(
                (Case){
                    .build = build_access, PARAMS(row), product_limit(type), type == Q4_0 ? 0 : LARGE, COUNT(accesses)},
                "field/1-repacked/%s", ggml_type_name(type));
        }
    }
    add_case((Case){.run = run_threads}, "backend/threads-share-weights");
}
