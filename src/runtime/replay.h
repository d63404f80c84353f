// Runs plans. One whose outline has run before is replayed from a recording, amended where the plans differ.
// So a graph that changes its lengths and offsets with every token still replays.
#pragma once

#include "runtime/timeline.h"

#define MAX_TAKES 96

typedef struct {
    Hash outline;
    Recording *recording; // nullptr for the first runs
    Launch *launches;     // as recorded
    u64 plan_id, last_use, direct_runs;
} Take;

typedef struct {
    Take takes[MAX_TAKES];
    u64 clock;
    Timeline timeline;
} Replayer;

// Plans with equal ids are equal. The caller holds the heap's lock.
bool replayer_run(Replayer *replayer, Device *device, Queue *queue, const Plan *plan, u64 plan_id);

// Amends the recording now, if there is one, for a plan that is expected next.
void replayer_prepare(Replayer *replayer, const Driver *driver, const Plan *plan, u64 plan_id);

void replayer_clear(Replayer *replayer, const Driver *driver);
