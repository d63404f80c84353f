#include "runtime/forecast.h"

#include <stdlib.h>

#include "ops/ops.h"

void forecast_note(Forecast *f, const Graph *graph, Hash key) {
    const Forecast before = *f;
    memcpy(&f->older, &before.newer, sizeof f->older), memcpy(&f->newer, &before.older, sizeof f->newer);
    f->was_right = same_hash(f->guessed, key);
    f->newer.count = RESERVE(f->newer, graph->nodes.count) ? graph->nodes.count : 0;
    if (f->newer.count) memcpy(f->newer.items, graph->nodes.items, f->newer.count * sizeof(Node));
}

// False unless the view has only moved or grown, and stays in its buffer. Planning other weights could change their
// layout, so those must stay as they are.
static bool advance_view(const View *older, View *view) {
    if (older->buffer != view->buffer || older->format != view->format || older->producer != view->producer)
        return false;
    if (!view->format || view->buffer->use == USE_WEIGHTS) return same_view(older, view);
    view->offset += view->offset - older->offset;
    for (int d = 0; d < 4; d++) {
        if (view->extent[d] < older->extent[d] || view->stride[d] < older->stride[d] || !view->extent[d]) return false;
        view->extent[d] += view->extent[d] - older->extent[d], view->stride[d] += view->stride[d] - older->stride[d];
    }
    return view->offset < view->buffer->memory.size && view_range(view).end <= view->buffer->memory.size;
}

static bool advance_node(const Node *older, Node *node) {
    if (!memcmp(older, node, sizeof *node)) return true;
    bool ok = older->op == node->op && !memcmp(older->parameters, node->parameters, sizeof node->parameters) &&
              advance_view(&older->result, &node->result);
    for (u32 i = 0; ok && i < MAX_SOURCES; i++) ok = advance_view(&older->sources[i], &node->sources[i]);
    return ok && !op_refusal(node);
}

bool forecast_next(Forecast *f, Graph *graph, Hash *key) {
    const size_t count = graph->nodes.count;
    if (f->older.count != count || f->newer.count != count) return false;
    for (size_t i = 0; i < count; i++) {
        graph->nodes.items[i] = f->newer.items[i];
        if (!advance_node(&f->older.items[i], &graph->nodes.items[i])) return false;
    }
    *key = f->guessed = graph_key(graph);
    return f->was_right;
}

void forecast_free(Forecast *f) { free(f->older.items), free(f->newer.items); }
