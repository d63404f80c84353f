// The launches that compute one graph, at its present addresses.
#pragma once

#include "base/hash.h"
#include "plan/labels.h"
#include "trace/trace.h"

// One fusion of a plan.
typedef struct {
    Fusion fusion;
    size_t first, end; // of its launches
    View results[2 * MAX_CHAINS];
    u32 result_count;
} Part;

typedef struct {
    Launch *launches;
    Hash *keys;          // of each launch
    LaunchLabel *labels; // only while tracing or logging
    size_t count;
    LIST(Buffer *) buffers; // the host's
    LIST(Part) parts;       // only on trial, until the first run
    Hash outline;           // of the programs alone: plans that agree in it can share a recording
} Plan;

// Rewrites the graph as it goes. May repack weights and replace the scratch memory, either of which raises the heap's
// epoch. The caller holds the heap's lock.
bool plan_build(Plan *plan, Graph *graph, Buffer *scratch, Queue *queue);

void plan_free(Plan *plan);
