// The table that GGML_KILN_TRACE asks for: a row for each launch.
#pragma once

#include "base/types.h"

typedef struct {
    const char *kernel;
    char ops[160];   // joined by '+'
    char tensor[64]; // the name of the last result
} LaunchLabel;

typedef struct {
    const char *device;
    u64 graph, launch;
    const LaunchLabel *label;
    u32 groups, group_size;
    double started_us, released_us, ended_us;
} TraceRow;

// The first call opens the file, or says why it cannot.
bool trace_is_on(void);
void trace_write(const TraceRow *rows, size_t count);
