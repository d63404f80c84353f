#include "runtime/timeline.h"

#include <stdlib.h>

#include "trace/trace.h"

// The clocks drift apart. The shift moves only as far as keeps the run between its submission and the host's wait.
static void align_clocks(Timeline *timeline, const TimedRun *run, const LaunchTimes *times) {
    const u64 least = run->submitted - (times->queued ? times->queued : times->started);
    const u64 most = run->finished - times[run->labels.count - 1].ended;
    if ((i64)(timeline->shift - most) > 0) timeline->shift = most;
    if (!timeline->track || (i64)(timeline->shift - least) < 0) timeline->shift = least;
    if (!timeline->track) timeline->track = trace_new_track();
}

static u64 shifted(const Timeline *timeline, u64 time) { return time ? time + timeline->shift : 0; }

static void write_run(Timeline *timeline, const Device *device, const TimedRun *run) {
    const LaunchTimes *times = run->times.host;
    align_clocks(timeline, run, times);
    u64 predecessor_ended = 0;
    for (size_t i = 0; i < run->labels.count; i++) {
        const LaunchLabel *label = &run->labels.items[i];
        const LaunchTimes *t = &times[i];
        const u64 started = t->started + timeline->shift, ended = larger(t->ended, t->started) + timeline->shift;
        const TraceEvent event = {.kind = TRACE_LAUNCH,
                                  .device = device->name,
                                  .track = timeline->track,
                                  .graph = run->graph,
                                  .launch = i,
                                  .kernel = label->kernel,
                                  .ops = label->ops,
                                  .tensor = label->tensor,
                                  .tensors = label->tensors,
                                  .operand = label->operand,
                                  .shape = label->shape,
                                  .groups = label->groups,
                                  .group_size = label->group_size,
                                  .global_size = (u64)label->groups * label->group_size,
                                  .bytes = label->bytes,
                                  .flops = label->flops,
                                  .queued = shifted(timeline, t->queued),
                                  .submitted = shifted(timeline, t->submitted),
                                  .started = started,
                                  .released = clamped(shifted(timeline, t->released), started, ended),
                                  .ended = ended,
                                  .completed = shifted(timeline, t->completed)};
        trace_launch(&event, predecessor_ended);
        predecessor_ended = ended;
    }
}

// Its memory goes to the first free place, so a host that waits after each graph uses only two.
static bool write_oldest(Timeline *timeline, Device *device) {
    const Driver *driver = device->heap.driver;
    TimedRun run = timeline->runs[0];
    memmove(timeline->runs, timeline->runs + 1, --timeline->pending * sizeof run);
    timeline->runs[timeline->pending] = run;
    const bool ended = run.finished || driver->finish_event(run.timed);
    if (!run.finished) run.finished = trace_now();
    if (!driver->settle_times(run.times.host, run.labels.count) || !ended) return false;
    write_run(timeline, device, &run);
    return true;
}

static bool make_room(TimedRun *run, Heap *heap, size_t launches) {
    if (run->times.size < launches * sizeof(LaunchTimes)) {
        heap_release(heap, &run->times);
        const u64 bytes = power_of_two_from(larger(launches, 1024)) * sizeof(LaunchTimes);
        if (!heap_allocate(heap, bytes, true, "the trace", &run->times)) return false;
    }
    return RESERVE(run->labels, launches) && (run->timed || (run->timed = heap->driver->create_event(heap->adapter)));
}

bool timeline_replay(Timeline *timeline, Device *device, Queue *queue, Recording *recording, const Plan *plan) {
    const Driver *driver = device->heap.driver;
    if (!plan->count) return true;
    TimedRun *run = &timeline->runs[timeline->pending];
    if (!make_room(run, &device->heap, plan->count)) return false;
    run->graph = device->traced_graphs++, run->submitted = trace_now(), run->finished = 0;
    if (!driver->replay(recording) || !driver->read_times(recording, run->times.host)) return false;
    memcpy(run->labels.items, plan->labels, plan->count * sizeof(LaunchLabel));
    run->labels.count = plan->count;
    timeline->pending++;

    // Only a host that runs many graphs ahead is made to wait, for the oldest of them.
    bool ok = driver->record_event(queue, run->timed);
    while (timeline->runs[0].finished || timeline->pending == MAX_TIMED_RUNS) ok &= write_oldest(timeline, device);
    trace_flush();
    return ok;
}

void timeline_note_finish(Timeline *timeline) {
    for (size_t i = 0; i < timeline->pending; i++)
        if (!timeline->runs[i].finished) timeline->runs[i].finished = trace_now();
}

void timeline_close(Timeline *timeline, Device *device) {
    if (!trace_is_on()) return;
    while (timeline->pending) write_oldest(timeline, device);
    trace_flush();
    for (TimedRun *run = timeline->runs; run < timeline->runs + MAX_TIMED_RUNS; run++) {
        if (run->timed) device->heap.driver->destroy_event(run->timed);
        heap_release(&device->heap, &run->times);
        free(run->labels.items);
    }
}
