#include "plan/plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/settings.h"
#include "driver/tier.h"
#include "memory/tiles.h"
#include "ops/ops.h"
#include "plan/hazards.h"
#include "plan/simplify.h"
#include "plan/trial.h"

static bool note_buffer(Plan *plan, Buffer *buffer) {
    for (size_t i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i] == buffer) return true;
    return APPEND(plan->buffers, buffer);
}

// Weights ask last, and twice, so that whatever must stay plain is known by then.
static bool settle_layouts(Plan *plan, Graph *graph) {
    Node *const first = graph->nodes.items, *const end = first + graph->nodes.count;
    bool ok = true;
    for (const Node *node = first; ok && node < end; node++) {
        ok = note_buffer(plan, node->result.buffer) && tiles_keep_plain(&node->result);
        for (u32 i = 0; ok && i < node->source_count; i++) {
            const View *view = &node->sources[i];
            ok = !view->format ||
                 (note_buffer(plan, view->buffer) && ((i == 0 && is_product(node->op)) || tiles_keep_plain(view)));
        }
    }
    for (int pass = 0; pass < 2; pass++)
        for (Node *node = first; ok && node < end; node++)
            ok = !is_product(node->op) || tiles_request(&node->sources[0]);
    return ok;
}

// Those of the chains from `first_noted` on have been noted already.
static bool note_writes(Builder *b, const Grouping *g, const Chain *chains, int first_noted, Part *part) {
    for (int c = 0; c < MAX_CHAINS; c++) {
        if (!chains[c].count || g->members[chain_end(&chains[c])].unwritten) continue;
        const View *result = &g->nodes[chain_end(&chains[c])].result;
        if (part) part->results[part->result_count++] = *result;
        if (c < first_noted && !note_write(b, result)) return false;
    }
    return true;
}

// Returns the scratch memory that the launches need, or 0 on failure.
static u64 emit_launches(Plan *plan, const Graph *graph, const Grouping *g, Buffer *scratch, u64 moved_end) {
    Builder b = {.adapter = scratch->heap->adapter,
                 .heap = scratch->heap,
                 .nodes = g->nodes,
                 .scratch = scratch,
                 .scratch_peak = moved_end};
    Labels labels = {};
    const bool labelled = trace_is_on() || log_wants(LOG_INFO);
    const bool on_trial = b.adapter->on_trial && tier_of(b.adapter) != TIER_BASELINE;
    plan->parts.count = 0;
    bool ok = RESERVE(b.launches, g->fusions.count) && (!on_trial || RESERVE(plan->parts, g->fusions.count));
    for (i32 n = 0; ok && n < g->count; n++) {
        if (g->members[n].position != n) continue;
        const Fusion *fusion = &g->fusions.items[g->members[n].fusion];
        b.scratch_top = moved_end;
        Part *part = on_trial ? &plan->parts.items[plan->parts.count++] : nullptr;
        if (part) *part = (Part){.fusion = *fusion, .first = b.launches.count};
        ok = emit_fusion(&b, fusion) && note_writes(&b, g, fusion->before, fusion->chooses ? 1 : MAX_CHAINS, part) &&
             note_writes(&b, g, fusion->after, MAX_CHAINS, part) &&
             (!labelled || label_launches(&labels, graph, g, fusion, &b));
        if (part) part->end = b.launches.count;
    }
    free(plan->launches), free(plan->labels), free(b.writes.items);
    plan->launches = b.launches.items, plan->count = b.launches.count, plan->labels = labels.items;
    return ok ? b.scratch_peak : 0;
}

static bool grow_scratch(Buffer *scratch, Queue *queue, u64 needed) {
    Heap *heap = scratch->heap;
    if (!heap_check(heap, heap->driver->finish(queue))) return false;
    heap->epoch++;
    heap_release(heap, &scratch->memory);
    log_line(LOG_INFO, "%.1f MiB of scratch memory on %s", (double)needed / MIB(1), heap->adapter->name);
    return heap_allocate(heap, needed, false, "intermediate results", &scratch->memory) &&
           heap_check(heap, heap->driver->fill(queue, &scratch->memory, 0, 0, COUNTER_BYTES));
}

// Returns the end of the results that were moved into scratch memory, or 0 on failure.
static u64 fuse(Grouping *g, Buffer *scratch) {
    for (i32 n = 0; n < g->count; n++) g->members[n].alone = !enabled(FEATURE_FUSION);
    do {
        if (!group_nodes(g)) return 0;
    } while (!settle_hazards(g));
    return place_moved_results(g, scratch, COUNTER_BYTES);
}

static bool emit(Plan *plan, const Graph *graph, const Grouping *g, Buffer *scratch, Queue *queue, u64 moved_end) {
    const u64 needed = emit_launches(plan, graph, g, scratch, moved_end);
    if (needed <= scratch->memory.size) return needed;
    return grow_scratch(scratch, queue, round_up(needed + needed / 8, MIB(1))) &&
           emit_launches(plan, graph, g, scratch, moved_end);
}

static bool hash_launches(Plan *plan) {
    plan->keys = allocate_zeroed(plan->count, sizeof(Hash));
    for (size_t i = 0; plan->keys && i < plan->count; i++) {
        const Launch *launch = &plan->launches[i];
        const u64 words[] = {(uintptr_t)launch->program, launch->serial, plan->outline.high};
        plan->outline = hash_bytes(words, sizeof words, plan->outline.low);
        plan->keys[i] = hash_bytes(launch, offsetof(Launch, args) + launch->args_bytes, 0);
    }
    return plan->keys;
}

bool plan_build(Plan *plan, Graph *graph, Buffer *scratch, Queue *queue) {
    const double start = os_seconds();
    const u64 traced_start = trace_now();
    *plan = (Plan){};
    Grouping g = {.nodes = graph->nodes.items,
                  .count = (i32)graph->nodes.count,
                  .members = allocate_zeroed(graph->nodes.count, sizeof(Member))};
    const u64 moved_end = g.members && (!enabled(FEATURE_FUSION) || simplify(graph, &g)) && settle_layouts(plan, graph)
                              ? fuse(&g, scratch)
                              : 0;
    bool ok = moved_end && emit(plan, graph, &g, scratch, queue, moved_end);
    if (ok && plan->labels) {
        char note[64];
        snprintf(note, sizeof note, "%d ops as %zu launches", g.count, plan->count);
        trace_span(TRACE_PLAN, scratch->heap->adapter->label, traced_start, note);
        log_line(LOG_INFO, "planned %s in %.0f us", note, (os_seconds() - start) * 1e6);
    }

    while (ok && !jit_build(&scratch->heap->jit))
        ok = fall_back(scratch->heap, "cannot be used") && emit(plan, graph, &g, scratch, queue, moved_end);
    free(g.members), free(g.fusions.items);
    for (size_t i = 0; ok && i < plan->buffers.count; i++) ok = tiles_apply(plan->buffers.items[i]);
    ok = ok && hash_launches(plan);
    if (!ok) plan_free(plan);
    return ok;
}

void plan_free(Plan *plan) {
    free(plan->launches), free(plan->keys), free(plan->labels), free(plan->buffers.items), free(plan->parts.items);
    *plan = (Plan){};
}
