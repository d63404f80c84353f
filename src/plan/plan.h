// The launches that compute one graph, at its present addresses.
#pragma once

#include "base/hash.h"
#include "graph/graph.h"
#include "memory/buffer.h"
#include "trace/trace.h"

typedef struct {
    Launch *launches;
    LaunchLabel *labels; // only while tracing
    size_t count;
    LIST(Buffer *) buffers; // the host's
    Hash outline;           // of the programs alone: plans that agree in it can share a recording
} Plan;

// Rewrites the graph as it goes. May repack weights and replace the scratch memory, either of which raises the heap's
// epoch. The caller holds the heap's lock.
bool plan_build(Plan *plan, Graph *graph, Buffer *scratch, Queue *queue);

void plan_free(Plan *plan);
