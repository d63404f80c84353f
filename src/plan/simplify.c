#include "plan/simplify.h"

#include <stdlib.h>

#include "plan/rewrite.h"

// A lookup in a table of one row has no choice.
static bool is_identity(const Node *node) {
    const View *source = &node->sources[0];
    return (is_copy(node->op) || (node->op == OP_GET_ROWS && source->extent[1] == 1)) && !node->kept &&
           source->producer != NO_NODE && source->format == FORMAT_F32 && node->result.format == FORMAT_F32 &&
           is_contiguous(&node->result) && view_elements(source) == view_elements(&node->result) &&
           (is_contiguous(source) || (same_extents(source, &node->result) && has_dense_rows(source)));
}

// Returns the last reader, or NO_NODE if one is out of reach or needs the copy's layout.
static i32 last_able_reader(const Grouping *g, i32 n) {
    const Node *copy = &g->nodes[n];
    u32 found = 0;
    for (i32 r = n + 1; r < g->count && r - n <= REACH; r++) {
        const Node *reader = &g->nodes[r];
        for (const View *view = reader->sources; view < reader->sources + reader->source_count; view++) {
            if (view->producer != n) continue;
            if (!is_contiguous(&copy->sources[0]) && !(is_step(reader->op) && same_view(view, &copy->result)))
                return NO_NODE;
            if (++found == copy->uses) return r;
        }
    }
    return NO_NODE;
}

// The copy's readers read its source instead. The host may have reused that memory by then.
static void bypass(Grouping *g, i32 n) {
    Node *copy = &g->nodes[n];
    const View *source = &copy->sources[0];
    const i32 last = last_able_reader(g, n);
    const bool reused = is_overwritten(g, source, n, last);
    if (last == NO_NODE || (reused && g->nodes[source->producer].kept)) return;

    g->members[source->producer].outlives_address |= reused;
    g->nodes[source->producer].uses += copy->uses - 1;
    copy->uses = copy->source_count = 0;
    for (Node *reader = g->nodes + n + 1; reader <= g->nodes + last; reader++)
        for (View *view = reader->sources; view < reader->sources + reader->source_count; view++) {
            if (view->producer != n) continue;
            view->offset += source->offset - copy->result.offset;
            view->buffer = source->buffer, view->producer = source->producer;
            if (!is_contiguous(source)) *view = *source;
        }
}

// A step on contiguous values can have any shape, and joins a chain only if it has that of the result before it.
static void adopt_shape(const Grouping *g, Node *step) {
    View *x = &step->sources[0], *y = &step->sources[1];
    if (x->producer == NO_NODE) return;
    const Node *producer = &g->nodes[x->producer];
    const u64 *extent = producer->result.extent;
    if (same_extents(x, &producer->result) || producer->uses != 1 || picks_operand(step->op) ||
        view_elements(x) != view_elements(&producer->result) || !is_contiguous(x) || !is_contiguous(&step->result) ||
        (y->format && !(same_extents(x, y) && is_contiguous(y))) ||
        (y->producer > x->producer && same_extents(y, &g->nodes[y->producer].result)))
        return;
    *x = reshaped(x, extent), step->result = reshaped(&step->result, extent);
    if (y->format) *y = reshaped(y, extent);
}

// Attention takes keys and values with any strides. So a cast for it need not reorder them, and can then join a chain.
static void keep_order(const Grouping *g, i32 n) {
    Node *cast = &g->nodes[n];
    View *source = &cast->sources[0];
    if (cast->kept || cast->uses != 1 || source->producer == NO_NODE || source->format != FORMAT_F32 ||
        g->nodes[cast->first_reader].op != OP_FLASH_ATTN_EXT || !is_float_format(cast->result.format))
        return;
    const View *whole = &g->nodes[source->producer].result;
    const Range range = view_range(source);
    if (!is_contiguous(whole) || !is_contiguous(&cast->result) || !has_dense_rows(source) ||
        !same_extents(source, &cast->result) || view_elements(source) != view_elements(whole) ||
        range.start != whole->offset || range.end != view_range(whole).end)
        return;
    for (int i = 1; i <= 2; i++) {
        View *read = &g->nodes[cast->first_reader].sources[i];
        if (read->producer != n || !same_view(read, &cast->result)) continue;
        for (int d = 1; d < 4; d++) read->stride[d] = format_bytes(read->format, source->stride[d] / sizeof(float));
        *source = reshaped(source, whole->extent), cast->result = reshaped(&cast->result, whole->extent);
    }
}

// Closes the gaps of the nodes whose op has been cleared, and counts the uses afresh.
static bool renumber(Graph *graph, Grouping *g) {
    i32 *number = allocate_zeroed(g->count, sizeof *number), count = 0;
    if (!number) return false;
    for (i32 n = 0; n < g->count; n++) {
        if (g->nodes[n].op == OP_UNKNOWN) continue;
        Node *node = &g->nodes[number[n] = count++];
        if (number[n] != n) *node = g->nodes[n];
        g->members[number[n]] = g->members[n], graph->names.items[number[n]] = graph->names.items[n];
        node->uses = 0, node->first_reader = NO_NODE;
        for (View *view = node->sources; view < node->sources + node->source_count; view++) {
            if (view->producer == NO_NODE) continue;
            Node *producer = &g->nodes[view->producer = number[view->producer]];
            if (!producer->uses++) producer->first_reader = number[n];
        }
    }
    graph->nodes.count = graph->names.count = (size_t)(g->count = count);
    free(number);
    return true;
}

// True if there were any.
static bool clear_unread(const Grouping *g) {
    bool cleared = false;
    for (Node *node = g->nodes + g->count; node-- > g->nodes;) {
        if (node->uses || node->kept) continue;
        node->op = OP_UNKNOWN, cleared = true;
        for (const View *view = node->sources; view < node->sources + node->source_count; view++)
            if (view->producer != NO_NODE) g->nodes[view->producer].uses--;
    }
    return cleared;
}

bool simplify(Graph *graph, Grouping *g) {
    for (i32 n = 0; n < g->count; n++) g->members[n].fusion = NO_FUSION;
    for (i32 n = 0; n < g->count; n++) {
        Node *node = &g->nodes[n];
        if (node->op == OP_MUL) pick_factor(g, n);
        if (node->op == OP_DIV) cancel_division(g, n);
        if (is_step(node->op)) adopt_shape(g, node);
        else if (is_identity(node)) bypass(g, n);
        else if (is_copy(node->op)) keep_order(g, n);
    }
    return !clear_unread(g) || renumber(graph, g);
}
