// The limits that docs/architecture.md states, on the size of a graph and on the plans that a stream keeps.
#include "cases.h"

#include "harness/compare.h"

#include <ggml-alloc.h>
#include <stdlib.h>

enum { WIDTH = 64, MOST_NODES = 1 << 17, MORE_THAN_CACHED = 1100 };

// Adds one to a vector `count` times.
typedef struct Counter {
    struct ggml_context *ctx;
    struct ggml_cgraph *graph;
    ggml_gallocr_t allocator;
    Tensor *start, *sum;
} Counter;

static Counter open_counter(int count) {
    size_t tensors = (size_t)count + 1;
    size_t size = tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
    Counter c = {ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true})};
    c.graph = ggml_new_graph_custom(c.ctx, tensors, false);
    c.sum = c.start = new_tensor(c.ctx, F32, DIMS(WIDTH));
    ggml_set_input(c.start);
    for (int i = 0; i < count; i++) {
        ggml_build_forward_expand(c.graph, c.sum = ggml_scale_bias(c.ctx, c.sum, 1, 1));
    }
    c.allocator = ggml_gallocr_new(ggml_backend_dev_buffer_type(subject.device));
    CHECK(ggml_gallocr_alloc_graph(c.allocator, c.graph));
    return c;
}

static void close_counter(Counter *c) {
    ggml_gallocr_free(c->allocator);
    ggml_free(c->ctx);
}

static void check_count(const Counter *c, int count) {
    float last = 0;
    ggml_backend_tensor_memset(c->start, 0, 0, ggml_nbytes(c->start));
    CHECK(ggml_backend_graph_compute(subject.backend, c->graph) == GGML_STATUS_SUCCESS);
    ggml_backend_tensor_get(c->sum, &last, ggml_nbytes(c->sum) - sizeof last, sizeof last);
    CHECK(last == (float)count);
}

static void largest_graph(const void *) {
    Counter c = open_counter(MOST_NODES);
    check_count(&c, MOST_NODES);
    close_counter(&c);
}

static void be_refused(void *graph) { CHECK(ggml_backend_graph_compute(subject.backend, graph) == GGML_STATUS_FAILED); }

static void too_large_a_graph(const void *) {
    Counter large = open_counter(MOST_NODES + 1), small = open_counter(1);
    check_one_message(be_refused, large.graph, "131072");
    check_count(&small, 1);
    close_counter(&large);
    close_counter(&small);
}

// A parameter makes each plan differ. Each runs twice, to be kept. The second pass finds the early ones evicted.
static void many_plans(const void *) {
    Counter c = open_counter(1);
    for (int i = 0; i < 2 * MORE_THAN_CACHED && !has_failed(); i++) {
        ((float *)c.sum->op_params)[1] = (float)(i % MORE_THAN_CACHED);
        for (int run = 0; run < 2; run++) {
            check_count(&c, i % MORE_THAN_CACHED);
        }
    }
    close_counter(&c);
}

void add_limit_cases() {
    add_case((Case){.run = largest_graph}, "limit/largest-graph");
    add_case((Case){.run = too_large_a_graph, .flags = KILN_ONLY}, "limit/too-large-a-graph");
    add_case((Case){.run = many_plans}, "limit/many-plans");
}
