// Fails when an op in Kiln's table is in no case's graph.
#include "cases.h"
#include "op_table.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OPS = 256 };

// The host that the suite is built against cannot make these. ggml's own op test covers them.
static const char *const newer_than_host[] = {"COL2IM_1D",   "DSV4_HC_COMB",      "DSV4_HC_POST",
                                              "DSV4_HC_PRE", "LIGHTNING_INDEXER", "SWIGLU_CLAMP"};

typedef struct Missing {
    const char *names[MAX_OPS];
    int count;
} Missing;

static void strike_out(Missing *missing, const char *name) {
    for (int i = 0; i < missing->count; i++) {
        if (strcmp(missing->names[i], name) == 0) {
            missing->names[i] = missing->names[--missing->count];
        }
    }
}

// Only the nodes that lead to a result count.
static void strike_out_nodes(Missing *missing, const Case *test) {
    Kept kept[MAX_KEPT];
    Graph g = {.ctx = new_context(), .random = random_from(test->name, 0), .kept = kept};
    test->build(&g, test->params);
    struct ggml_cgraph *graph = ggml_new_graph(g.ctx);
    for (int i = 0; i < g.result_count; i++) {
        ggml_build_forward_expand(graph, g.results[i]);
    }
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        const Tensor *node = ggml_graph_node(graph, i);
        bool hinted = node->op == GGML_OP_MUL_MAT && node->op_params[1] == GGML_HINT_SRC0_IS_HADAMARD;
        strike_out(missing, hinted ? "HADAMARD" : ggml_op_desc(node));
    }
    for (const Slot *slot = g.slots; slot < g.slots + g.slot_count; slot++) {
        if (slot->role != COMPUTED) {
            free(slot->host->data);
        }
    }
    ggml_free(g.ctx);
}

static void check_coverage(const void *params) {
    (void)params;
    Missing missing = {0};
    for (; kiln_ops[missing.count] && CHECK(missing.count < MAX_OPS); missing.count++) {
        missing.names[missing.count] = kiln_ops[missing.count];
    }
    for (size_t i = 0; i < COUNT(newer_than_host); i++) {
        strike_out(&missing, newer_than_host[i]);
    }
    size_t count = 0;
    const Case *cases = all_cases(&count);
    for (const Case *test = cases; missing.count && test < cases + count; test++) {
        if (test->build && !(test->flags & (LARGE | DECLINED))) {
            strike_out_nodes(&missing, test);
        }
    }
    for (int i = 0; i < missing.count; i++) {
        report("no quick case has %s", missing.names[i]);
    }
}

void add_coverage_cases(void) { add_case((Case){.run = check_coverage}, "op/every-op-has-a-case"); }
