// The host's calls, as the trace and the debug log show them.
#pragma once

#include "host/abi.h"
#include "memory/heap.h"
#include "trace/trace.h"

TraceEvent observe_copy(const Heap *heap, const char *call, const HostTensor *tensor, u64 bytes);

// Times the rest of the enclosing block. The tensor may be nullptr.
#define OBSERVE_COPY(heap, call, tensor, bytes)                                                                        \
    [[gnu::cleanup(trace_call), maybe_unused]] TraceEvent observed = observe_copy(heap, call, tensor, bytes)

void log_graph(const Heap *heap, const HostGraph *graph);

// Hosts ask about every node of every graph, so each op and reason is reported once.
void observe_refusal(const Heap *heap, const HostTensor *tensor, const char *reason);
