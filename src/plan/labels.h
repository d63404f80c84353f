// What each launch of a plan is for, in the words of the trace and the log.
#pragma once

#include "ops/builder.h"
#include "plan/grouping.h"

typedef struct {
    const char *kernel;
    char ops[160], tensors[192]; // of the fusion's nodes, joined by '+'
    char tensor[64], shape[48];  // of its result
    char operand[48];            // the type and shape of its anchor's first source
    u32 groups, group_size;
    u64 bytes, flops; // the least that the fusion must move and compute
} LaunchLabel;

typedef LIST(LaunchLabel) Labels;

// Labels the launches that the fusion has just added.
bool label_launches(Labels *labels, const Graph *graph, const Grouping *g, const Fusion *fusion, const Builder *b);

// At the info level, a line for each distinct fusion.
void log_fusions(const LaunchLabel *labels, size_t count);
