// A stream's launches, on their way into the trace. A run's times are written while the device is busy with the next.
#pragma once

#include "plan/plan.h"
#include "runtime/devices.h"

#define MAX_TIMED_RUNS 32

typedef struct {
    Memory times; // pinned: a LaunchTimes for each launch
    Event *timed;
    Labels labels;
    u64 graph;
    u64 submitted, finished; // by the host's clock; the second is 0 until the host has waited for the run
} TimedRun;

typedef struct {
    TimedRun runs[MAX_TIMED_RUNS]; // the first `pending` await writing, oldest first
    size_t pending;
    u64 track;
    u64 shift; // the host's clock less the device's
} Timeline;

// Replays a recording that was made with times, and writes the runs that have finished.
bool timeline_replay(Timeline *timeline, Device *device, Queue *queue, Recording *recording, const Plan *plan);

// The host has waited for the queue.
void timeline_note_finish(Timeline *timeline);

// Writes the rest, and frees the timeline.
void timeline_close(Timeline *timeline, Device *device);
