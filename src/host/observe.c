#include "host/observe.h"

#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "base/log.h"

#define MOST_REFUSALS 256

static void log_tensor(const char *role, const HostTensor *t) {
    log_line(LOG_DEBUG,
             "    %s '%.64s': %s [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64 "], strides [%" PRIu64 ", %" PRIu64
             ", %" PRIu64 ", %" PRIu64 "]",
             role, t->name, host.ggml.type_name(t->type), t->extent[0], t->extent[1], t->extent[2], t->extent[3],
             t->stride[0], t->stride[1], t->stride[2], t->stride[3]);
}

TraceEvent observe_copy(const Heap *heap, const char *call, const HostTensor *tensor, u64 bytes) {
    if (log_wants(LOG_DEBUG)) {
        log_line(LOG_DEBUG, "%s: %s, %" PRIu64 " bytes", heap->adapter->label, call, bytes);
        if (tensor) log_tensor("tensor", tensor);
    }
    return (TraceEvent){.kind = TRACE_COPY,
                        .device = heap->adapter->label,
                        .ops = call,
                        .tensor = tensor ? tensor->name : nullptr,
                        .bytes = bytes,
                        .started = trace_now()};
}

void log_graph(const Heap *heap, const HostGraph *graph) {
    if (!log_wants(LOG_DEBUG)) return;
    log_line(LOG_DEBUG, "%s: compute, %d nodes", heap->adapter->label, graph->node_count);
    for (i32 n = 0; n < graph->node_count; n++) {
        const HostTensor *node = graph->nodes[n];
        log_line(LOG_DEBUG, "  %s", host.ggml.op_desc(node));
        log_tensor("result", node);
        for (int i = 0; i < HOST_SOURCES; i++)
            if (node->sources[i]) log_tensor("source", node->sources[i]);
    }
}

static bool is_new(const char *op, const char *reason) {
    static _Atomic u64 seen[MOST_REFUSALS];
    const u64 key = hash_bytes(op, strlen(op), (uintptr_t)reason).low | 1;
    for (size_t i = 0; i < MOST_REFUSALS; i++) {
        u64 found = 0;
        if (atomic_compare_exchange_strong(&seen[i], &found, key)) return true;
        if (found == key) break;
    }
    return false;
}

void observe_refusal(const Heap *heap, const HostTensor *tensor, const char *reason) {
    if (!log_wants(LOG_INFO) && !trace_is_on()) return;
    const char *op = host.ggml.op_desc(tensor), *device = heap->adapter->label;
    if (!is_new(op, reason)) return;
    log_line(LOG_INFO, "%s declines %s for '%.64s': %s", device, op, tensor->name, reason);
    trace_call(
        &(TraceEvent){.kind = TRACE_DECLINED, .device = device, .ops = op, .tensor = tensor->name, .note = reason});
    trace_flush();
}
