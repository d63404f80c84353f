// What a report says of a trace. It stays the same size however long the trace is. Times are in nanoseconds.
#pragma once

#include "base/alloc.h"
#include "base/hash.h"
#include "report/reader.h"
#include "runtime/devices.h"

#define LONGEST_GAPS 5
#define MOST_RECENT 32768

// Launches of one kernel, or of one step: a kernel with its ops and shapes.
typedef struct Tally {
    Hash key;                   // first, so that a key can stand for a tally
    const struct Tally *kernel; // of a step
    size_t device, rank;        // by time, among the kernels or the steps
    struct {
        char kernel[32], ops[160], operand[48], shape[48];
    } what;
    char tensor[64]; // the first that it made
    double count, time, bytes, flops;
} Tally;

typedef struct {
    LIST(Tally *) sorted; // longest first
    void *tree;
} Tallies;

// A launch's own time, or a call by the host.
typedef struct {
    TraceKind kind;
    size_t device;
    const Tally *step; // of a launch, unless there were too many
    const Tally *kernel;
    bool opens_graph;
    u64 start, end, bytes;
    char call[16], tensor[64];
} Span;

typedef struct {
    u64 start, length;
    char before[64]; // the tensor that the device made next
    TraceKind cause; // the call that filled most of it; TRACE_KIND_COUNT for none
} Gap;

typedef struct {
    char name[16], description[128], driver[64];
    double bandwidth, arithmetic; // for each second; 0 if unknown
    u64 graphs, launches, first, last, last_launch_ended;
    double busy, idle_in_graphs;
    Gap gaps[LONGEST_GAPS];
} DeviceUse;

typedef struct {
    char op[32], tensor[64], reason[160];
} Refusal;

typedef struct {
    DeviceUse devices[MAX_DEVICES];
    size_t device_count;
    Tallies kernels, steps;
    struct {
        double count, time, bytes;
    } calls[TRACE_KIND_COUNT];
    LIST(Refusal) refusals;
    Span recent[MOST_RECENT]; // a ring
    size_t spans;             // ever added to it
} Summary;

// nullptr, with the cause logged, for a damaged or foreign trace.
Summary *summarize(FILE *file, const char *name);
void summary_free(Summary *summary);

// Counting back from the newest. nullptr beyond the oldest.
const Span *recent_span(const Summary *summary, size_t age);

typedef struct {
    u64 start, end;
    bool repeats; // or else it is merely the last graph
} Period;

// Generation repeats the same graphs, so a token is one period of them: the median of the last few.
Period typical_token(const Summary *summary);
