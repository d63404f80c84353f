#include <stdlib.h>

#include "base/log.h"
#include "host/objects.h"
#include "host/observe.h"
#include "host/reads.h"
#include "host/translate.h"

typedef struct {
    Table table;
    HostDevice *owner;
    Port port;
    Splitter splitter;
    Translator translator;
} Backend;

static Heap *heap_of(const Backend *backend) { return &backend->owner->device->heap; }
static const char *backend_name(Backend *backend) { return backend->owner->device->name; }

static void finish(Backend *backend) {
    log_line(LOG_DEBUG, "%s: wait", backend_name(backend));
    stream_finish(backend->port.stream);
    reads_settle(backend, port_failed(&backend->port));
}

static void free_backend(Backend *backend) {
    finish(backend);
    splitter_close(&backend->splitter);
    port_close(&backend->port);
    free(backend->translator.entries.items), free(backend);
}

static void write_tensor(Backend *backend, HostTensor *tensor, const void *data, size_t offset, size_t size) {
    OBSERVE_COPY(heap_of(backend), "queued write", tensor, size);
    Buffer *buffer = buffer_of(tensor);
    if (buffer) buffer_write(buffer, stream_queue(backend->port.stream), offset_of(tensor) + offset, data, size);
    else memcpy((char *)tensor->data + offset, data, size);
}

static void read_tensor(Backend *backend, const HostTensor *tensor, void *data, size_t offset, size_t size) {
    OBSERVE_COPY(heap_of(backend), "queued read", tensor, size);
    Buffer *buffer = buffer_of(tensor);
    if (!buffer) memcpy(data, (char *)tensor->data + offset, size);
    else if (!heap_check(heap_of(backend), reads_add(backend, data, size)) ||
             !buffer_read(buffer, stream_queue(backend->port.stream), offset_of(tensor) + offset, data, size))
        spoil(data, size);
}

static bool holds(const Backend *backend, const Buffer *buffer) { return buffer && buffer->heap == heap_of(backend); }

// If this declines, the host waits for both backends and copies.
static bool copy_in_stream(Backend *sender, Backend *receiver, const HostTensor *from, HostTensor *to) {
    Buffer *source = buffer_of(from), *target = buffer_of(to);
    if (sender->table.words[host.slots[BACKEND_COPY]] != (void *)copy_in_stream || !holds(sender, source) ||
        !holds(receiver, target))
        return false;
    const Range range = {source, offset_of(from), offset_of(from) + host.ggml.nbytes(from)};
    OBSERVE_COPY(heap_of(receiver), "queued copy", to, range.end - range.start);
    port_copy(&receiver->port, target, offset_of(to), &sender->port, range);
    return true;
}

static bool compute_window(Backend *backend, const HostGraph *graph, u64 uid) {
    backend->translator.source = graph;
    return stream_compute(backend->port.stream, uid, translate_graph, &backend->translator);
}

// Cuts the graph at each product whose matrix is on several devices.
static bool compute_in_windows(Backend *backend, const HostGraph *graph, u64 uid) {
    HostGraph window = {};
    memcpy(&window, graph, offsetof(HostGraph, uid));
    for (HostTensor **t = graph->nodes; t < graph->nodes + graph->node_count; t++) {
        if (!is_split_product(*t)) continue;
        Node node;
        window.node_count = (i32)(t - window.nodes);
        if (!compute_window(backend, &window, 0) || !translate_split_product(*t, &node) ||
            !split_product(&backend->splitter, &backend->port, &node, (*t)->name, (*t)->sources[0]->extra))
            return false;
        window.nodes = t + 1, uid = 0;
    }
    window.node_count = (i32)(graph->nodes + graph->node_count - window.nodes);
    return compute_window(backend, &window, uid);
}

static i32 compute(Backend *backend, HostGraph *graph) {
    log_graph(heap_of(backend), graph);
    const bool ok =
        (split_buffer_count ? compute_in_windows : compute_window)(backend, graph, host.has_uid ? graph->uid : 0);
    return ok ? HOST_STATUS_SUCCESS : HOST_STATUS_FAILED;
}

static void record_event(Backend *backend, HostEvent *event) {
    Heap *heap = heap_of(backend);
    log_line(LOG_DEBUG, "%s: record an event", backend_name(backend));
    reads_mark(backend, event);
    heap_check(heap, heap->driver->record_event(stream_queue(backend->port.stream), event->context));
}

static void wait_for_event(Backend *backend, HostEvent *event) {
    Heap *heap = heap_of(backend);
    log_line(LOG_DEBUG, "%s: queue a wait for an event", backend_name(backend));
    if (event->device == backend->owner && !reads_precede(event, backend))
        heap_check(heap, heap->driver->wait_for_event(stream_queue(backend->port.stream), event->context));
    else host.ggml.backend_event_synchronize(event);
}

void *create_backend(HostDevice *owner, const char *) {
    static u8 guid[16] = {0x6b, 0x69, 0x6c, 0x6e, 0x3d, 0x91, 0x47, 0xe2,
                          0xa8, 0x5c, 0x0f, 0xb7, 0x24, 0xd6, 0x79, 0x13};
    Backend *backend = NEW(Backend);
    if (!backend || !port_open(&backend->port, owner->device)) {
        free(backend);
        return nullptr;
    }
    backend->owner = owner;
    SET_SLOT(backend->table, BACKEND_GUID, guid);
    SET_SLOT(backend->table, BACKEND_DEVICE, owner);
    SET_SLOT(backend->table, BACKEND_NAME, backend_name);
    SET_SLOT(backend->table, BACKEND_FREE, free_backend);
    SET_SLOT(backend->table, BACKEND_WRITE, write_tensor);
    SET_SLOT(backend->table, BACKEND_READ, read_tensor);
    SET_SLOT(backend->table, BACKEND_COPY, copy_in_stream);
    SET_SLOT(backend->table, BACKEND_FINISH, finish);
    SET_SLOT(backend->table, BACKEND_COMPUTE, compute);
    SET_SLOT(backend->table, BACKEND_RECORD_EVENT, record_event);
    SET_SLOT(backend->table, BACKEND_WAIT_FOR_EVENT, wait_for_event);
    return backend;
}
