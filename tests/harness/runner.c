#include "runner.h"

#include "compare.h"
#include "reference.h"

#include <ggml-cpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POISON = 0xff }; // NaN in F16 and F32.

typedef struct Step {
    Runner *runner;
    Graph g;
    const Slot *spread;
    struct ggml_context *device_ctx;
    struct ggml_cgraph *host_graph;
    struct ggml_cgraph *device_graph;
    Arena arena;
    void *before[MAX_SLOTS]; // What each run must start from.
    void *first[MAX_SLOTS];  // What the first run gave.
} Step;

static Tensor *on_device(Graph *g, Tensor *host) { return host ? slot_of(g, host)->device : nullptr; }

static void copy_graph(Step *s) {
    Graph *g = &s->g;
    int index = 0;
    for (Tensor *t = ggml_get_first_tensor(g->ctx); t; t = ggml_get_next_tensor(g->ctx, t)) {
        ggml_format_name(t, "%s#%d", t->op == GGML_OP_NONE ? "leaf" : ggml_op_desc(t), index++);
        Slot *slot = slot_of(g, t);
        slot->device = ggml_dup_tensor(s->device_ctx, t);
        *slot->device = *t;
        slot->device->data = nullptr;
        slot->device->view_src = on_device(g, t->view_src);
        for (int i = 0; i < GGML_MAX_SRC; i++) {
            slot->device->src[i] = on_device(g, t->src[i]);
        }
    }
    s->host_graph = ggml_new_graph(g->ctx);
    s->device_graph = ggml_new_graph(s->device_ctx);
    for (int i = 0; i < g->result_count; i++) {
        ggml_build_forward_expand(s->host_graph, g->results[i]);
        ggml_build_forward_expand(s->device_graph, on_device(g, g->results[i]));
    }
}

static void place_on_host(Graph *g) {
    for (Tensor *t = ggml_get_first_tensor(g->ctx); t; t = ggml_get_next_tensor(g->ctx, t)) {
        if (t->view_src) {
            t->data = (char *)t->view_src->data + t->view_offs;
        } else if (!t->data) {
            t->data = memset(allocate(ggml_nbytes(t)), POISON, ggml_nbytes(t));
        }
    }
}

static void store_open(Store *store, int count) {
    store->count = count;
    for (Kept *entry = store->kept; entry < store->kept + count; entry++) {
        ggml_format_name(&entry->device, "%s#%td", entry->role == WEIGHT ? "weight" : "state", entry - store->kept);
        arena_add(entry->role == WEIGHT ? &store->weights : &store->state, &entry->device);
    }
    arena_open(&store->weights, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    arena_open(&store->state, GGML_BACKEND_BUFFER_USAGE_ANY);
    for (Kept *entry = store->kept; entry < store->kept + count; entry++) {
        upload(&entry->device, entry->host.data);
    }
}

// Reading a weight may undo its repacking, so this waits until the last step is over.
void store_close(Store *store) {
    for (Kept *entry = store->kept; entry < store->kept + store->count; entry++) {
        if (!entry->written && !subject.compile_only) {
            compare_stored(entry->device.name, entry->host.data, &entry->device, 0, ggml_nbytes(&entry->host));
        }
        free(entry->host.data);
    }
    arena_close(&store->weights);
    arena_close(&store->state);
}

static bool is_aliased(const Step *s) { return s->runner->test->flags & ALIASED; }

// The scheduler would give the inputs, and whatever it found convenient, to the CPU backend.
static void place_by_scheduler(Step *s) {
    const Runner *runner = s->runner;
    ggml_backend_sched_reset(runner->scheduler);
    for (Slot *slot = s->g.slots; slot < s->g.slots + s->g.slot_count; slot++) {
        ggml_backend_t backend = slot->device->op == GGML_OP_MAP_CUSTOM1 ? runner->cpu : runner->backend;
        ggml_backend_sched_set_tensor_backend(runner->scheduler, slot->device, backend);
    }
    CHECK(ggml_backend_sched_alloc_graph(runner->scheduler, s->device_graph));
}

static bool is_viewed(const Graph *g, const Tensor *t) {
    const Slot *slot = g->slots;
    while (slot < g->slots + g->slot_count && slot->host->view_src != t) {
        slot++;
    }
    return slot < g->slots + g->slot_count;
}

// When no input is left, the runner's spread ends.
static void spread_an_input(Step *s) {
    int skips = s->runner->spread_skips;
    for (const Slot *slot = s->g.slots; slot < s->g.slots + s->g.slot_count; slot++) {
        if (slot->role == INPUT && !slot->compared && !is_viewed(&s->g, slot->host) && skips-- == 0) {
            s->spread = spread_out(s->device_ctx, slot->device, s->runner->spread) ? slot : nullptr;
            return;
        }
    }
    s->runner->spread = AS_BUILT;
}

static void place_on_device(Step *s) {
    Slot *end = s->g.slots + s->g.slot_count;
    for (Slot *slot = s->g.slots; slot < end; slot++) {
        if (slot->kept) {
            const Tensor *home = &slot->kept->device;
            CHECK(ggml_backend_tensor_alloc(home->buffer, slot->device, home->data) == GGML_STATUS_SUCCESS);
        } else if (!slot->host->view_src && !is_aliased(s)) {
            arena_add(&s->arena, owner(slot->device));
        }
    }
    if (s->runner->scheduler) {
        place_by_scheduler(s);
        return;
    }
    if (is_aliased(s)) {
        // Left to itself, the allocator keeps its addresses for a graph that differs only in edges or flags.
        CHECK(ggml_gallocr_reserve(s->runner->allocator, s->device_graph));
        CHECK(ggml_gallocr_alloc_graph(s->runner->allocator, s->device_graph));
        return;
    }
    arena_open(&s->arena, GGML_BACKEND_BUFFER_USAGE_ANY);
    for (Slot *slot = s->g.slots; slot < end; slot++) {
        if (slot->device->view_src) {
            CHECK(ggml_backend_view_init(slot->device) == GGML_STATUS_SUCCESS);
        }
    }
}

// Says whether the graph is to be computed.
static bool check_support(const Step *s) {
    int count = ggml_graph_n_nodes(s->device_graph);
    bool must_decline = s->runner->test->flags & DECLINED;
    for (int i = 0; i < count; i++) {
        const Tensor *node = ggml_graph_node(s->device_graph, i);
        bool wanted = !(must_decline && i == count - 1);
        if (node->op != GGML_OP_MAP_CUSTOM1 && ggml_backend_dev_supports_op(subject.device, node) != wanted) {
            if (!s->spread) {
                report("step %d: the device %s %s", s->g.step, wanted ? "declines" : "accepts", node->name);
            }
            return false;
        }
    }
    return CHECK(count > 0) && !must_decline;
}

static void save_leaves(Step *s) {
    for (int i = 0; i < s->g.slot_count; i++) {
        const Slot *slot = &s->g.slots[i];
        if (slot->role == INPUT || (slot->kept && slot->compared && s->runner->scheduler)) {
            size_t size = ggml_nbytes(slot->host);
            s->before[i] = memcpy(allocate(size), slot->host->data, size);
        } else if (slot->kept && slot->compared) {
            s->before[i] = download(slot->device);
        }
    }
}

// The poison goes first, because the graph allocator lets results share addresses with inputs.
static void reset_device(Step *s) {
    ggml_backend_buffer_t cleared = nullptr;
    for (int i = 0; i < s->g.slot_count; i++) {
        Tensor *t = s->g.slots[i].device;
        if (s->g.slots[i].role != COMPUTED || t->view_src || !t->data || ggml_nbytes(t) == 0) {
            continue;
        }
        if (!is_aliased(s)) {
            ggml_backend_tensor_memset(t, POISON, 0, ggml_nbytes(t));
        } else if (t->buffer != cleared) {
            ggml_backend_buffer_clear(cleared = t->buffer, POISON);
        }
    }
    for (int i = 0; i < s->g.slot_count; i++) {
        if (&s->g.slots[i] == s->spread) {
            upload_spread(s->spread->device, s->spread->host, s->runner->spread);
        } else if (s->before[i] && s->g.slots[i].device->data) {
            upload(s->g.slots[i].device, s->before[i]);
        }
    }
}

// A host that observes a node computes the graph in pieces, so observing each one leaves nothing to fuse. Returns the
// usual length of a piece, or zero for the whole graph.
static int piece_length(const Step *s, int run) {
    return !s->runner->scheduler || run == 1 ? 0 : s->g.step % 16 == 2 ? 1 : s->g.step % 16 == 10 ? 8 : 0;
}

typedef struct Observer {
    Random random;
    int piece_length;
} Observer;

static bool observe(Tensor *, bool asking, void *context) {
    Observer *observer = context;
    return !asking || random_below(&observer->random, observer->piece_length) == 0;
}

static enum ggml_status compute(const Step *s, int run) {
    ggml_backend_sched_t scheduler = s->runner->scheduler;
    if (!scheduler) {
        return ggml_backend_graph_compute(s->runner->backend, s->device_graph);
    }
    Observer observer = {s->g.random, piece_length(s, run)};
    ggml_backend_sched_set_eval_callback(scheduler, observer.piece_length ? observe : nullptr, &observer);
    return ggml_backend_sched_graph_compute(scheduler, s->device_graph);
}

static void compare_with_fused(const Step *s, const char *what, int index) {
    Tensor fused = *s->g.slots[index].host;
    fused.data = s->first[index];
    void *got = download(s->g.slots[index].device);
    compare_values(what, &fused, got, s->runner->test->limit);
    free(got);
}

static void check_run(Step *s, int run) {
    for (int i = 0; i < s->g.slot_count; i++) {
        const Slot *slot = &s->g.slots[i];
        size_t size = ggml_nbytes(slot->host);
        char what[2 * GGML_MAX_NAME];
        const char *complaint = !slot->compared ? " was overwritten" : run > 1 ? " differs from run 1" : "";
        snprintf(what, sizeof what, "step %d, run %d, %s%s", s->g.step, run, slot->host->name, complaint);
        if (slot->compared && run == 1) {
            s->first[i] = download(slot->device);
            compare_values(what, slot->host, s->first[i], s->runner->test->limit);
        } else if (slot->compared && piece_length(s, run)) {
            compare_with_fused(s, what, i);
        } else if (slot->compared) {
            compare_stored(what, s->first[i], slot->device, 0, size);
        } else if (slot->role == INPUT && !is_aliased(s) && slot != s->spread) {
            compare_stored(what, s->before[i], slot->device, 0, size);
        }
    }
}

static int count_runs(const Step *s) {
    const Case *test = s->runner->test;
    return test->runs ? test->runs : s->spread ? 1 : s->runner->scheduler ? 1 + (s->g.step % 4 == 2) : 4;
}

static void compute_and_check(Step *s) {
    if (s->g.prepare) {
        s->g.prepare(&s->g);
    }
    save_leaves(s);
    if (!subject.compile_only) {
        compute_reference(s->host_graph);
    }
    for (int run = 1; run <= count_runs(s) && !has_failed(); run++) {
        reset_device(s);
        enum ggml_status status = compute(s, run);
        if (status != GGML_STATUS_SUCCESS) {
            report("step %d, run %d: %s", s->g.step, run, ggml_status_to_string(status));
        } else if (!subject.compile_only) {
            check_run(s, run);
        }
    }
}

static void print_tensor(const Tensor *t) {
    fprintf(stderr, " %s%s %s[%d,%d] at %p", t->name, t->flags & GGML_TENSOR_FLAG_OUTPUT ? " (output)" : "",
            ggml_type_name(t->type), (int)t->ne[0], (int)ggml_nrows(t), t->data);
}

static void print_graph(struct ggml_cgraph *graph) {
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const Tensor *node = ggml_graph_node(graph, i);
        print_tensor(node);
        for (int j = 0; j < GGML_MAX_SRC && node->src[j]; j++) {
            fputs(j ? "," : " <-", stderr);
            print_tensor(node->src[j]);
        }
        fputc('\n', stderr);
    }
}

static void step_free(Step *s) {
    arena_close(&s->arena);
    for (int i = 0; i < s->g.slot_count; i++) {
        const Slot *slot = &s->g.slots[i];
        if (!slot->kept && !slot->host->view_src) {
            free(slot->host->data);
        }
        free(s->before[i]);
        free(s->first[i]);
    }
    ggml_free(s->device_ctx);
    ggml_free(s->g.ctx);
}

void run_step(Runner *runner, int step) {
    const Case *test = runner->test;
    Step s = {
        .runner = runner,
        .g = {.ctx = new_context(), .step = step, .random = random_from(test->name, step), .kept = runner->store->kept},
        .device_ctx = new_context(),
    };
    test->build(&s.g, test->params);
    copy_graph(&s);
    place_on_host(&s.g);
    if (step == 0) {
        store_open(runner->store, s.g.kept_count);
    }
    bool needs_spread = runner->spread;
    if (needs_spread) {
        spread_an_input(&s);
    }
    place_on_device(&s);
    if ((s.spread || !needs_spread) && check_support(&s) && !has_failed()) {
        compute_and_check(&s);
    }
    if (has_failed() && s.spread) {
        report("with other strides for %s", s.spread->host->name);
    }
    if (has_failed() && test->flags & PRINTED) {
        print_graph(s.device_graph);
    }
    step_free(&s);
}

Runner runner_open(const Case *test, Store *store, ggml_backend_t backend) {
    Runner runner = {test, store, backend, ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend))};
    if (test->flags & SCHEDULED) {
        runner.cpu = ggml_backend_cpu_init();
        ggml_backend_cpu_set_n_threads(runner.cpu, 1);
        runner.scheduler = ggml_backend_sched_new((ggml_backend_t[]){backend, runner.cpu}, nullptr, 2,
                                                  2 * (size_t)MAX_SLOTS, false, false);
    }
    return runner;
}

void runner_close(Runner *runner) {
    ggml_backend_sched_free(runner->scheduler);
    ggml_backend_free(runner->cpu);
    ggml_gallocr_free(runner->allocator);
}

static void run_steps(const Case *test, ggml_backend_t backend) {
    Store store = {};
    Runner runner = runner_open(test, &store, backend);
    int step = 0;
    do {
        run_step(&runner, step);
    } while (++step < test->steps && !has_failed());
    runner_close(&runner);
    store_close(&store);
}

void run_graph_case(const Case *test) { run_steps(test, subject.backend); }

void run_spread_case(const Case *test, Spread spread) {
    Store store;
    Runner runner = runner_open(test, &store, subject.backend);
    for (runner.spread = spread; runner.spread && !has_failed(); runner.spread_skips++) {
        store = (Store){};
        run_step(&runner, 0);
        store_close(&store);
    }
    runner_close(&runner);
}

void run_graph_case_on_new_backend(const Case *test) {
    ggml_backend_t backend = ggml_backend_dev_init(subject.device, nullptr);
    if (CHECK(backend != nullptr)) {
        run_steps(test, backend);
    }
    ggml_backend_free(backend);
}
