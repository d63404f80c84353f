#include "runtime/stream.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/settings.h"
#include "memory/staging.h"
#include "plan/trial.h"
#include "runtime/forecast.h"
#include "runtime/replay.h"

// Beyond either, the plan that has gone unused longest is dropped.
#define MAX_PLANS 1024 // a model that is split over devices takes several for each layer
#define MAX_CACHED_LAUNCHES 32768

#define LONGEST_IDLE MAX_PLANS // graphs; a server's rare shapes would otherwise gather for hours

#define REMEMBERED_KEYS 2048

typedef struct {
    Hash key; // of the whole graph, addresses included
    u64 uid, id;
    u64 made, last_use; // by the count of graphs
    size_t nodes;
    bool recurs;
    Plan plan;
} CachedPlan;

struct Stream {
    Device *device;
    Queue *queue;
    bool busy;
    Buffer scratch;
    Graph graph;
    u64 epoch, clock, plans_made;
    size_t cached_launches;
    LIST(CachedPlan) plans;
    u32 planned[REMEMBERED_KEYS]; // a few bits of most keys that have had a plan
    Forecast forecast;
    Replayer replayer;
};

Stream *stream_create(Device *device) {
    Stream *stream = heap_open(&device->heap) ? NEW(Stream) : nullptr;
    if (stream && (stream->queue = device->heap.driver->create_queue(&device->adapter))) {
        stream->device = device, stream->scratch.heap = &device->heap;
        return stream;
    }
    free(stream);
    return nullptr;
}

static void drop_plan(Stream *stream, CachedPlan *cached) {
    stream->cached_launches -= cached->plan.count;
    plan_free(&cached->plan);
    *cached = stream->plans.items[--stream->plans.count];
}

static void drop_all_plans(Stream *stream) {
    while (stream->plans.count) drop_plan(stream, stream->plans.items);
    replayer_clear(&stream->replayer, stream->device->heap.driver);
}

void stream_destroy(Stream *stream) {
    Heap *heap = &stream->device->heap;
    stream_finish(stream);
    timeline_close(&stream->replayer.timeline, stream->device);
    drop_all_plans(stream);
    heap_release(heap, &stream->scratch.memory);
    heap->driver->destroy_queue(stream->queue);
    forecast_free(&stream->forecast);
    free(stream->plans.items), free(stream->graph.nodes.items), free(stream->graph.names.items), free(stream);
}

Queue *stream_queue(Stream *stream) {
    stream->busy = true;
    return stream->queue;
}

void stream_finish(Stream *stream) {
    Heap *heap = &stream->device->heap;
    if (!stream->busy) return;
    const u64 started = trace_now();
    if (heap_check(heap, heap->driver->finish(stream->queue))) timeline_note_finish(&stream->replayer.timeline);
    trace_span(TRACE_WAIT, stream->device->name, started, nullptr);
    stream->busy = false;
}

static void follow_epoch(Stream *stream) {
    if (stream->epoch != stream->device->heap.epoch) drop_all_plans(stream);
    stream->epoch = stream->device->heap.epoch;
}

// A graph that changes with every token seldom comes again, and reusing its last plan's memory is much quicker than
// touching more.
static bool is_spent(const Stream *stream, const CachedPlan *cached) {
    return (!cached->recurs && cached->nodes == stream->graph.nodes.count) ||
           stream->clock - larger(cached->made, cached->last_use) > LONGEST_IDLE;
}

static CachedPlan *add_plan(Stream *stream, Hash key) {
    for (size_t i = stream->plans.count; i-- > 0;)
        if (is_spent(stream, &stream->plans.items[i])) drop_plan(stream, &stream->plans.items[i]);
    u32 *planned = stream->planned + key.low % (REMEMBERED_KEYS - 1);
    const u32 mark = (u32)key.high;
    CachedPlan added = {.key = key,
                        .id = ++stream->plans_made,
                        .made = stream->clock,
                        .nodes = stream->graph.nodes.count,
                        .recurs = planned[0] == mark || planned[1] == mark};
    planned[1] = planned[0], planned[0] = mark;
    if (!plan_build(&added.plan, &stream->graph, &stream->scratch, stream->queue)) return nullptr;
    follow_epoch(stream);
    while (stream->plans.count == MAX_PLANS ||
           (stream->plans.count && stream->cached_launches + added.plan.count > MAX_CACHED_LAUNCHES)) {
        CachedPlan *oldest = stream->plans.items;
        for (CachedPlan *c = oldest; c < stream->plans.items + stream->plans.count; c++)
            if (c->last_use < oldest->last_use) oldest = c;
        drop_plan(stream, oldest);
    }
    if (!APPEND(stream->plans, added)) {
        plan_free(&added.plan);
        return nullptr;
    }
    stream->cached_launches += added.plan.count;
    return &stream->plans.items[stream->plans.count - 1];
}

static CachedPlan *plan_with_uid(Stream *stream, u64 uid) {
    for (size_t i = stream->plans.count; uid && i-- > 0;)
        if (stream->plans.items[i].uid == uid) return &stream->plans.items[i];
    return nullptr;
}

static CachedPlan *plan_with_key(Stream *stream, Hash key) {
    for (size_t i = stream->plans.count; i-- > 0;)
        if (same_hash(stream->plans.items[i].key, key)) return &stream->plans.items[i];
    return nullptr;
}

static CachedPlan *plan_for_graph(Stream *stream) {
    const Hash key = graph_key(&stream->graph);
    CachedPlan *cached = plan_with_key(stream, key);
    if (!cached || !cached->last_use) forecast_note(&stream->forecast, &stream->graph, key);
    return cached ? cached : add_plan(stream, key);
}

static void end_trial(Plan *plan) {
    free(plan->parts.items);
    memset(&plan->parts, 0, sizeof plan->parts);
}

// A plan can have its trial only right after it was built, on real data.
static void plan_ahead(Stream *stream) {
    Hash key;
    if (!forecast_next(&stream->forecast, &stream->graph, &key) || plan_with_key(stream, key)) return;
    CachedPlan *cached = add_plan(stream, key);
    if (cached && trial_is_due(&cached->plan)) {
        drop_plan(stream, cached);
    } else if (cached) {
        cached->recurs = true; // the next sequence will take the same steps
        end_trial(&cached->plan);
        replayer_prepare(&stream->replayer, stream->device->heap.driver, &cached->plan, cached->id);
    }
}

// A plan that has not come through its trial must not be found again.
static bool run_first_time(Stream *stream, CachedPlan *cached) {
    Plan *plan = &cached->plan;
    const bool ok = trial_is_due(plan)
                        ? trial_run(plan, &stream->graph, &stream->device->heap, stream->queue)
                        : replayer_run(&stream->replayer, stream->device, stream->queue, plan, cached->id);
    end_trial(plan);
    if (!ok) drop_plan(stream, cached);
    return ok;
}

// A host that runs its graphs in the same order again has the next one's recording amended while this one runs.
static void prepare_successor(Stream *stream, u64 use) {
    for (const CachedPlan *c = stream->plans.items; c < stream->plans.items + stream->plans.count; c++)
        if (c->last_use == use) replayer_prepare(&stream->replayer, stream->device->heap.driver, &c->plan, c->id);
}

static bool compute(Stream *stream, u64 uid, bool (*describe)(void *, Graph *), void *context) {
    follow_epoch(stream);
    CachedPlan *cached = plan_with_uid(stream, uid);
    if (!cached) {
        if (!describe(context, &stream->graph)) return false;
        if (!stream->graph.nodes.count) return true;
        if (!(cached = plan_for_graph(stream))) return false;
    }
    const u64 use_before = cached->last_use;
    const bool is_new = !use_before;
    cached->recurs |= !is_new;
    cached->uid = uid, cached->last_use = ++stream->clock;
    const Plan *plan = &cached->plan;
    for (size_t i = 0; i < plan->buffers.count; i++)
        if (!staging_flush(plan->buffers.items[i], stream_queue(stream))) return false;
    const bool ok = plan->parts.count
                        ? run_first_time(stream, cached)
                        : replayer_run(&stream->replayer, stream->device, stream_queue(stream), plan, cached->id);
    if (ok && is_new && enabled(FEATURE_REPLAY)) plan_ahead(stream);
    else if (ok && use_before + 1 < stream->clock) prepare_successor(stream, use_before + 1);
    return ok;
}

bool stream_compute(Stream *stream, u64 uid, bool (*describe)(void *, Graph *), void *context) {
    Heap *heap = &stream->device->heap;
    if (heap->failed)
        return log_error("%s computes nothing more, because an earlier transfer or launch failed; restart the program",
                         stream->device->name);
    const u64 started = trace_now();
    os_lock(&heap->mutex);
    const bool ok = compute(stream, uid, describe, context);
    os_unlock(&heap->mutex);
    trace_span(TRACE_COMPUTE, stream->device->name, started, nullptr);
    return ok;
}
