// Fails when an op or a format in Kiln's tables has no case. What is newer than the suite's host needs a case of
// `kiln check`, which makes its graphs without ggml.
#include "cases.h"
#include "op_table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAMES = 256 };

#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define CHECKED_OPS "op/windows,op/iterations,op/indexer,op/streams,op/gates,op/picks"

typedef struct Name {
    char text[48];
} Name;

typedef struct Missing {
    Name names[MAX_NAMES];
    int count;
} Missing;

static Name with_type(const char *op, const char *type) {
    Name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", op, *op && *type ? " of " : "", type);
    return name;
}

static void require(Missing *missing, const char *op, const char *type) {
    if (CHECK(missing->count < MAX_NAMES)) {
        missing->names[missing->count++] = with_type(op, type);
    }
}

static void strike_out(Missing *missing, const char *name) {
    for (int i = 0; i < missing->count; i++) {
        if (strcasecmp(missing->names[i].text, name) == 0) {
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
        bool picks = node->op == GGML_OP_MUL && node->src[1]->op == GGML_OP_GET_ROWS;
        strike_out(missing, hinted ? "HADAMARD" : picks ? "MUL_PICKED" : ggml_op_desc(node));
        for (int s = 0; s < GGML_MAX_SRC && node->src[s]; s++) {
            strike_out(missing, ggml_type_name(node->src[s]->type));
        }
        if (node->src[0]) {
            strike_out(missing, with_type(ggml_op_desc(node), ggml_type_name(node->src[0]->type)).text);
        }
    }
    for (const Slot *slot = g.slots; slot < g.slots + g.slot_count; slot++) {
        if (slot->role != COMPUTED) {
            free(slot->host->data);
        }
    }
    ggml_free(g.ctx);
}

// The cases must pass. Kiln's log names the ops of each launch.
static void strike_out_checks(Missing *missing, const char *cases) {
    char command[1024];
    setenv("KILN_PLUGIN", subject.plugin_path, true);
    snprintf(command, sizeof command, "GGML_KILN_LOG=info \"${KILN_PLUGIN%%/*}/kiln\" check --only %s 2>&1", cases);
    FILE *log = popen(command, "r");                  // NOLINT(bugprone-command-processor)
    char line[1024] = "", last_lines[2][1024] = {""}; // the verdict follows its cause
    while (log && fgets(line, sizeof line, log)) {
        memcpy(last_lines[0], last_lines[1], sizeof line), memcpy(last_lines[1], line, sizeof line);
        for (const char *at = line; (at = strpbrk(at, CAPITALS)); at += strspn(at, CAPITALS "0123456789_")) {
            Name word;
            if (sscanf(at, "%47[A-Z0-9_]", word.text) == 1) {
                strike_out(missing, word.text);
            }
        }
    }
    if (!log || pclose(log)) {
        report("kiln check --only %s fails: %s%s", cases, last_lines[0], last_lines[1]);
    }
}

static bool host_has(const char *format) {
    Type type = 0;
    while (type < GGML_TYPE_COUNT && (!ggml_blck_size(type) || strcasecmp(ggml_type_name(type), format) != 0)) {
        type++;
    }
    return type < GGML_TYPE_COUNT;
}

static void check_coverage(const void *) {
    Missing missing = {};
    char checks[512] = CHECKED_OPS;
    for (const char *const *op = kiln_ops; *op; op++) {
        require(&missing, *op, "");
    }
    for (const char *const *format = kiln_formats; *format; format++) {
        bool holds_integers = **format == 'I' && (*format)[1] != 'Q';
        if (!host_has(*format)) {
            snprintf(strchr(checks, 0), sizeof checks - strlen(checks), ",format/%s", *format);
        } else if (holds_integers) {
            require(&missing, "", *format);
        } else {
            require(&missing, "MUL_MAT", *format);
            require(&missing, "GET_ROWS", *format);
        }
    }
    size_t count = 0;
    const Case *cases = all_cases(&count);
    for (const Case *test = cases; test < cases + count; test++) {
        if (test->build && !(test->flags & (LARGE | DECLINED))) {
            strike_out_nodes(&missing, test);
        }
    }
    strike_out_checks(&missing, checks);
    for (int i = 0; i < missing.count; i++) {
        report("no quick case has %s", missing.names[i].text);
    }
}

void add_coverage_cases() {
    add_case((Case){.run = check_coverage, .flags = KILN_ONLY}, "op/every-op-and-format-has-a-case");
}
