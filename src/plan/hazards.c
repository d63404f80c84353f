#include "plan/hazards.h"

#include <stdlib.h>

#include "ops/ops.h"

#define ALIGNMENT 1024

// True if the view is of bytes in the host's buffers.
static bool touches_host_memory(const Grouping *g, const View *view, i32 producer) {
    return view->format && (producer == NO_NODE || !(g->members[producer].unwritten || g->members[producer].moved));
}

static bool move(Grouping *g, i32 n) { return n != NO_NODE && !g->nodes[n].kept && (g->members[n].moved = true); }

// One thread reads an element and then writes it; or attention reads a cache that it has itself written.
static bool is_ordered_in_kernel(const Grouping *g, i32 reader, const View *read, i32 writer) {
    const Member *r = &g->members[reader], *w = &g->members[writer];
    if (r->fusion != w->fusion) return false;
    const Node *node = &g->nodes[reader];
    const Fusion *fusion = &g->fusions.items[r->fusion];
    if (read == fusion->updated) return w->chain == 1;
    if (node->op == OP_FLASH_ATTN_EXT) {
        const ptrdiff_t source = read - node->sources;
        return (source == 1 || source == 2) && g->nodes[writer].op == OP_SET_ROWS &&
               chain_end(&fusion->before[source]) == writer;
    }
    const bool pointwise = is_step(node->op) || (family_of(node->op) == &rows_family && read == &node->sources[0]);
    return pointwise && r->chain == w->chain && r->chain < MAX_CHAINS && same_view(read, &g->nodes[writer].result) &&
           same_extents(read, &node->result);
}

static bool settle_reads(Grouping *g, i32 reader, i32 writer) {
    const Node *node = &g->nodes[reader];
    const View *written = &g->nodes[writer].result;
    for (const View *read = node->sources; read < node->sources + node->source_count; read++) {
        if (read->producer == writer) {
            const bool held = g->members[writer].held && g->members[writer].fusion == g->members[reader].fusion;
            if (!held && !is_ordered_in_kernel(g, reader, read, writer)) return false;
        } else if (touches_host_memory(g, written, writer) && touches_host_memory(g, read, read->producer) &&
                   read->buffer == written->buffer && ranges_overlap(view_range(read), view_range(written)) &&
                   !is_ordered_in_kernel(g, reader, read, writer)) {
            if (!move(g, writer) && !move(g, read->producer)) return false;
        }
    }
    return true;
}

static bool settle_pair(Grouping *g, i32 a, i32 b) {
    if (!settle_reads(g, b, a) || !settle_reads(g, a, b)) return false;
    const View *first = &g->nodes[a].result, *second = &g->nodes[b].result;
    const bool collide = touches_host_memory(g, first, a) && touches_host_memory(g, second, b) &&
                         ranges_overlap(view_range(first), view_range(second));
    return !collide || move(g, b) || move(g, a);
}

static void dissolve(Grouping *g, i32 fusion) {
    const Fusion *f = &g->fusions.items[fusion];
    for (int c = 0; c < MAX_CHAINS; c++) {
        for (u32 i = 0; i < f->before[c].count; i++) g->members[f->before[c].nodes[i]].alone = true;
        for (u32 i = 0; i < f->after[c].count; i++) g->members[f->after[c].nodes[i]].alone = true;
    }
}

bool settle_hazards(Grouping *g) {
    bool settled = true;
    i32 farthest = 0;
    for (i32 b = 0; b < g->count; b++) {
        const i32 position = g->members[b].position;
        farthest = (i32)larger(farthest, position > b ? position - b : 0);
        for (i32 a = b - 1; a >= 0 && a + farthest >= position; a--) {
            if (g->members[a].position < position || settle_pair(g, a, b)) continue;
            dissolve(g, g->members[a].fusion);
            dissolve(g, g->members[b].fusion);
            settled = false;
        }
    }
    return settled;
}

typedef struct {
    u64 start, end;
    i32 last_read; // a position
} Place;

// Places that are in use, sorted.
typedef LIST(Place) Places;

static bool first_fit(Places *places, u64 start, i32 written, Place *place) {
    size_t kept = 0, at = 0;
    for (size_t i = 0; i < places->count; i++)
        if (places->items[i].last_read >= written) places->items[kept++] = places->items[i];
    const u64 size = place->end;
    for (; at < kept && places->items[at].start < start + size; at++) start = places->items[at].end;
    if (!RESERVE(*places, kept + 1)) return false;
    memmove(places->items + at + 1, places->items + at, (kept - at) * sizeof(Place));
    place->start = start, place->end = start + size;
    places->items[at] = *place;
    places->count = kept + 1;
    return true;
}

static u64 assign_places(const Grouping *g, u64 start, Place *of_node) {
    Places in_use = {};
    u64 end = start;
    for (i32 position = 0; end && position < g->count; position++) {
        const Fusion *fusion = &g->fusions.items[g->members[position].fusion];
        for (u32 c = 0; end && c < 2 * MAX_CHAINS && g->members[position].position == position; c++) {
            const Chain *chain = c < MAX_CHAINS ? &fusion->before[c] : &fusion->after[c - MAX_CHAINS];
            if (!chain->count || !g->members[chain_end(chain)].moved) continue;
            const Range range = view_range(&g->nodes[chain_end(chain)].result);
            Place *place = &of_node[chain_end(chain)];
            place->end = round_up(range.end - range.start, ALIGNMENT);
            end = first_fit(&in_use, start, position, place) ? larger(end, place->end) : 0;
        }
    }
    free(in_use.items);
    return end;
}

u64 place_moved_results(Grouping *g, Buffer *scratch, u64 start) {
    Place *of_node = allocate_zeroed(g->count, sizeof *of_node);
    if (!of_node) return 0;
    for (i32 n = 0; n < g->count; n++)
        for (u32 i = 0; i < g->nodes[n].source_count; i++) {
            const i32 producer = g->nodes[n].sources[i].producer;
            if (producer != NO_NODE)
                of_node[producer].last_read = (i32)larger(of_node[producer].last_read, g->members[n].position);
        }
    const u64 end = assign_places(g, start, of_node);

    // Readers first, since they measure their offsets from the result's old one.
    for (i32 n = g->count; n-- > 0;) {
        Node *node = &g->nodes[n];
        for (View *view = node->sources; view < node->sources + node->source_count; view++) {
            if (view->producer == NO_NODE || !g->members[view->producer].moved) continue;
            view->offset += of_node[view->producer].start - g->nodes[view->producer].result.offset;
            view->buffer = scratch;
        }
        if (g->members[n].moved) node->result.buffer = scratch, node->result.offset = of_node[n].start;
    }
    free(of_node);
    return end;
}
