#include "plan/rewrite.h"

#define LARGEST_EXPONENT 88.5f // of e, in F32

bool is_overwritten(const Grouping *g, const View *view, i32 first, i32 last) {
    for (i32 n = first + 1; n <= last; n++)
        if (ranges_overlap(view_range(&g->nodes[n].result), view_range(view))) return true;
    return false;
}

static void set_source(const Grouping *g, Node *node, u32 i, View view) {
    if (i < node->source_count && node->sources[i].producer != NO_NODE) g->nodes[node->sources[i].producer].uses--;
    if (view.producer != NO_NODE) g->nodes[view.producer].uses++;
    node->sources[i] = view, node->source_count = i + (view.format != FORMAT_NONE);
}

// ggml's lookup takes a table for each token, so the host repeats it.
void pick_factor(const Grouping *g, i32 n) {
    Node *step = &g->nodes[n];
    const Node *lookup = made_by(g, &step->sources[1], OP_GET_ROWS, 1);
    const Node *repeat = lookup ? made_by(g, lookup->sources, OP_REPEAT, 1) : nullptr;
    if (!repeat) return;
    const View *table = repeat->sources, *ids = &lookup->sources[1];
    const u64 *extent = step->result.extent;
    const i32 first = (i32)(repeat - g->nodes);
    if (n - first > REACH || ids->format != FORMAT_I32 || !has_extents(ids, extent[1], extent[2], 1, 1) ||
        !has_extents(&lookup->result, 1, extent[1], extent[2], 1) || !same_view(&step->sources[1], &lookup->result) ||
        extent[3] != 1 || !same_view(lookup->sources, &repeat->result) ||
        !has_extents(table, 1, repeat->result.extent[1], 1, 1) || is_overwritten(g, table, first, n) ||
        is_overwritten(g, ids, step->sources[1].producer, n))
        return;
    step->op = OP_MUL_PICKED;
    set_source(g, step, 1, *table), set_source(g, step, 2, *ids);
}

// The exponential of a clamped value is neither zero nor infinite, if the limits are not too wide.
static bool is_safe_divisor(const Grouping *g, const View *view) {
    const Node *power = made_by(g, view, OP_EXP, 2);
    const Node *scale = power ? made_by(g, power->sources, OP_SCALE, 1) : nullptr;
    const Node *clamp = scale ? made_by(g, scale->sources, OP_CLAMP, 1) : nullptr;
    for (int i = 0; clamp && i < 2; i++) {
        const float exponent = float_parameter(clamp, i) * float_parameter(scale, 0) + float_parameter(scale, 1);
        if (!(exponent >= 0 && exponent < LARGEST_EXPONENT)) return false;
    }
    return clamp;
}

static void make_copy(const Grouping *g, Node *step) {
    step->op = OP_CONT;
    set_source(g, step, 1, (View){.producer = NO_NODE});
}

// Hosts shrink large columns for backends that round them to halves. Kiln's products scale each column themselves.
void cancel_division(const Grouping *g, i32 n) {
    const View divisor = g->nodes[n].sources[1];
    i32 last = sole_reader(g, n);
    if (last == NO_NODE || !is_product(g->nodes[last].op) || g->nodes[last].sources[1].producer != n ||
        divisor.extent[0] != 1 || !is_safe_divisor(g, &divisor))
        return;
    for (i32 next; (next = sole_reader(g, last)) != NO_NODE && next - n <= REACH; last = next) {
        Node *step = &g->nodes[next];
        if (step->op != OP_MUL || step->sources[0].producer != last) return;
        if (!same_value(&step->sources[1], &divisor)) continue;
        make_copy(g, &g->nodes[n]), make_copy(g, step);
        return;
    }
}
