// Runs plans. Those with one outline share a recording, which is amended where they differ. So a graph that changes its
// lengths and offsets with every token still replays.
#pragma once

#include "runtime/timeline.h"

#define MAX_TAKES 96

typedef struct {
    Hash outline;
    Recording *recording; // nullptr until plans follow each other closely
    Hash *keys;           // of the launches of the last plan to run or be prepared
    u64 plan_id, last_use;
} Take;

typedef struct {
    Take takes[MAX_TAKES];
    u64 clock;
    Timeline timeline;
} Replayer;

// Plans with equal ids are equal. The caller holds the heap's lock.
bool replayer_run(Replayer *replayer, Device *device, Queue *queue, const Plan *plan, u64 plan_id);

// For a plan that is expected next. Amends the recording now, if there is one.
void replayer_prepare(Replayer *replayer, const Driver *driver, const Plan *plan, u64 plan_id);

void replayer_clear(Replayer *replayer, const Driver *driver);
