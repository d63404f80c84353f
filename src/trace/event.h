// A row of the trace. The writer and the reader both walk TRACE_FIELDS, and docs/profiling.md explains each.
#pragma once

#include "base/types.h"

// clang-format off
#define TRACE_KINDS(ROW) \
    ROW(DEVICE, "device") ROW(DECLINED, "declined") ROW(LAUNCH, "launch") ROW(COMPUTE, "compute") ROW(PLAN, "plan") \
    ROW(COMPILE, "compile") ROW(REPACK, "repack") ROW(COPY, "copy") ROW(WAIT, "wait")
// clang-format on

// From TRACE_COMPUTE on, an event is a call in one of the host's threads.
#define TRACE_KIND_ID(id, name) TRACE_##id,
typedef enum { TRACE_KINDS(TRACE_KIND_ID) TRACE_KIND_COUNT } TraceKind;

// Zero and nullptr are left blank, except in a launch's `graph` and `launch`. Times are nanoseconds into the trace.
typedef struct {
    TraceKind kind;
    const char *device, *kernel, *ops, *tensor, *tensors, *operand, *shape, *note;
    u64 track; // the stream of a launch, or the thread of a call
    u64 graph, launch, groups, group_size, global_size, bytes, flops;
    u64 queued, submitted, started, released, ended, completed;
} TraceEvent;

typedef struct {
    const char *name;
    enum { FIELD_TEXT, FIELD_INDEX, FIELD_AMOUNT, FIELD_TIME } type;
    size_t offset;
} TraceField;

#define TRACE_FIELD_COUNT 22
extern const TraceField TRACE_FIELDS[TRACE_FIELD_COUNT];
extern const char *const TRACE_KIND_NAMES[TRACE_KIND_COUNT];

// In CSV, text that starts with one of these gets an apostrophe first, so that no spreadsheet takes it for a formula.
#define TRACE_FORMULA_STARTS "=+-@\t\r'"

// Under dependent launch a kernel starts early and waits. Its own time begins when its predecessor has ended.
static inline u64 trace_own_start(const TraceEvent *launch, u64 predecessor_ended) {
    return clamped(predecessor_ended, launch->started, launch->ended);
}
