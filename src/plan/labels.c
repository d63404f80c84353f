#include "plan/labels.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"

#define MOST_MEMBERS (2 * MAX_CHAINS * LONGEST_CHAIN)
#define MOST_LOGGED 64

// These prepare or finish another launch's work, so the fusion's cost is not theirs.
static bool is_helper(const Launch *launch) {
    static const char *const HELPERS[] = {"pack",        "reach",        "route", "sum_splits",
                                          "join_splits", "merge_splits", "heads"};
    for (size_t i = 0; i < COUNT_OF(HELPERS); i++)
        if (!strcmp(launch->program->name, HELPERS[i])) return true;
    return false;
}

static void join(char *list, size_t size, const char *item) {
    const size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? "+" : "", item);
}

// As in "q4_k 4096x14336".
static void describe_view(char *text, size_t size, const View *view) {
    if (!view->format) return;
    int last = 3;
    while (last && view->extent[last] == 1) last--;
    size_t used = (size_t)snprintf(text, size, "%s", format_name(view->format));
    for (int d = 0; d <= last && used < size; d++)
        used += (size_t)snprintf(text + used, size - used, "%c%" PRIu64, d ? 'x' : ' ', view->extent[d]);
}

static u64 view_bytes(const View *view) { return format_bytes(view->format, view_elements(view)); }

static u64 bytes_read(const Node *node, u32 source) {
    const View *view = &node->sources[source];
    if (source == 0 && node->op == OP_GET_ROWS) return format_bytes(view->format, view_elements(&node->result));
    if (source > 0 || node->op != OP_MUL_MAT_ID) return view_bytes(view);
    return view_bytes(view) / view->extent[2] * smaller(view->extent[2], view_elements(&node->sources[2]));
}

static u64 bytes_written(const Node *node) {
    return format_bytes(node->result.format, view_elements(node->op == OP_SET_ROWS ? node->sources : &node->result));
}

// A multiply and an add for each term of a sum of products, and else one operation for each result.
static u64 flops_of(const Node *node) {
    const View *s = node->sources;
    const u64 results = view_elements(&node->result);
    switch (node->op) {
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID: return 2 * results * s[0].extent[0];
    case OP_OUT_PROD: return 2 * results * s[0].extent[1];
    case OP_CONV_2D:
    case OP_CONV_3D: return 2 * results * s[0].extent[0] * s[0].extent[1] * s[0].extent[2];
    case OP_FLASH_ATTN_EXT: return 2 * view_rows(&s[0]) * s[1].extent[1] * (s[1].extent[0] + s[2].extent[0]);
    default: return is_copy(node->op) || node->op == OP_GET_ROWS || node->op == OP_SET_ROWS ? 0 : results;
    }
}

// From outside the fusion, and by none of the members before this one.
static bool is_first_read(const Grouping *g, const i32 *members, size_t index, const View *view) {
    if (view->producer != NO_NODE && g->members[view->producer].fusion == g->members[members[0]].fusion) return false;
    for (const i32 *n = members; n < members + index; n++)
        for (u32 i = 0; i < g->nodes[*n].source_count; i++)
            if (same_value(&g->nodes[*n].sources[i], view)) return false;
    return view->format;
}

static LaunchLabel describe_fusion(const Graph *graph, const Grouping *g, const Fusion *fusion) {
    i32 members[MOST_MEMBERS];
    size_t count = 0;
    for (int c = 0; c < 2 * MAX_CHAINS; c++) {
        const Chain *chain = c < MAX_CHAINS ? &fusion->before[c] : &fusion->after[c - MAX_CHAINS];
        for (u32 i = 0; i < chain->count; i++) members[count++] = chain->nodes[i];
    }
    LaunchLabel label = {};
    for (size_t m = 0; m < count; m++) {
        const Node *node = &g->nodes[members[m]];
        join(label.ops, sizeof label.ops, op_name(node->op));
        join(label.tensors, sizeof label.tensors, graph->names.items[members[m]]);
        label.flops += flops_of(node);
        if (!g->members[members[m]].unwritten) label.bytes += bytes_written(node);
        for (u32 i = 0; i < node->source_count; i++)
            if (is_first_read(g, members, m, &node->sources[i])) label.bytes += bytes_read(node, i);
    }
    const i32 result = chain_end(&fusion->after[0]);
    join(label.tensor, sizeof label.tensor, graph->names.items[result]);
    describe_view(label.shape, sizeof label.shape, &g->nodes[result].result);
    describe_view(label.operand, sizeof label.operand, g->nodes[fusion->after[0].nodes[0]].sources);
    return label;
}

bool label_launches(Labels *labels, const Graph *graph, const Grouping *g, const Fusion *fusion, const Builder *b) {
    const LaunchLabel whole = describe_fusion(graph, g, fusion);
    u64 sharers = 0;
    for (size_t i = labels->count; i < b->launches.count; i++) sharers += !is_helper(&b->launches.items[i]);
    while (labels->count < b->launches.count) {
        const Launch *launch = &b->launches.items[labels->count];
        LaunchLabel label = whole;
        label.kernel = launch->program->name, label.groups = launch->groups, label.group_size = launch->threads;
        if (sharers && is_helper(launch)) label.bytes = label.flops = 0;
        else if (sharers) label.bytes /= sharers, label.flops /= sharers;
        log_line(LOG_DEBUG, "  %s, %u x %u threads, %u bytes shared: %s -> %s", label.kernel, launch->groups,
                 launch->threads, launch->shared_bytes, label.ops, label.tensor);
        if (!APPEND(*labels, label)) return false;
    }
    return true;
}

void log_fusions(const LaunchLabel *labels, size_t count) {
    const LaunchLabel *kinds[MOST_LOGGED];
    size_t repeats[MOST_LOGGED] = {}, known = 0;
    for (const LaunchLabel *label = labels; log_wants(LOG_INFO) && label < labels + count; label++) {
        size_t k = 0;
        while (k < known && (strcmp(kinds[k]->kernel, label->kernel) != 0 || strcmp(kinds[k]->ops, label->ops) != 0))
            k++;
        if (k == known && known < MOST_LOGGED) kinds[known++] = label;
        if (k < known) repeats[k]++;
    }
    for (size_t k = 0; k < known; k++)
        log_line(LOG_INFO, "  %zu x %s: %s", repeats[k], kinds[k]->kernel, kinds[k]->ops);
}
