#include <stdlib.h>

#include "host/objects.h"
#include "host/translate.h"

typedef struct {
    void *data;
    size_t size;
} Read;

typedef struct {
    Table table;
    HostDevice *owner;
    Stream *stream;
    Translator translator;
    LIST(Read) reads; // that the next finish completes
} Backend;

static Heap *heap_of(const Backend *backend) { return &backend->owner->device->heap; }
static const char *backend_name(Backend *backend) { return backend->owner->device->name; }

// A host cannot learn that a read failed, so it gets NaNs in place of stale values.
static void spoil(Read read) { memset(read.data, 0xff, read.size); }

static void finish(Backend *backend) {
    stream_finish(backend->stream);
    for (size_t i = 0; heap_of(backend)->failed && i < backend->reads.count; i++) spoil(backend->reads.items[i]);
    backend->reads.count = 0;
}

static void free_backend(Backend *backend) {
    stream_destroy(backend->stream);
    free(backend->translator.entries.items), free(backend->reads.items), free(backend);
}

static void write_tensor(Backend *backend, HostTensor *tensor, const void *data, size_t offset, size_t size) {
    Buffer *buffer = buffer_of(tensor);
    if (buffer) buffer_write(buffer, stream_queue(backend->stream), offset_of(tensor) + offset, data, size);
    else memcpy((char *)tensor->data + offset, data, size);
}

static void read_tensor(Backend *backend, const HostTensor *tensor, void *data, size_t offset, size_t size) {
    Buffer *buffer = buffer_of(tensor);
    const Read read = {data, size};
    if (!buffer) memcpy(data, (char *)tensor->data + offset, size);
    else if (!APPEND(backend->reads, read) ||
             !buffer_read(buffer, stream_queue(backend->stream), offset_of(tensor) + offset, data, size))
        spoil(read);
}

// Between two streams the host waits for both and copies.
static bool copy_in_stream(void *from_backend, Backend *backend, const HostTensor *from, HostTensor *to) {
    return from_backend == backend && copy_tensor(stream_queue(backend->stream), heap_of(backend), from, to);
}

static i32 compute(Backend *backend, HostGraph *graph) {
    backend->translator.source = graph;
    const bool ok =
        stream_compute(backend->stream, host.has_uid ? graph->uid : 0, translate_graph, &backend->translator);
    return ok ? HOST_STATUS_SUCCESS : HOST_STATUS_FAILED;
}

static void record_event(Backend *backend, HostEvent *event) {
    Heap *heap = heap_of(backend);
    backend->reads.count = 0; // the host may free their memory once it has seen the event
    heap_check(heap, heap->driver->record_event(stream_queue(backend->stream), event->context));
}

static void wait_for_event(Backend *backend, HostEvent *event) {
    Heap *heap = heap_of(backend);
    if (event->device == backend->owner)
        heap_check(heap, heap->driver->wait_for_event(stream_queue(backend->stream), event->context));
    else host.ggml.backend_event_synchronize(event);
}

void *create_backend(HostDevice *owner, const char *parameters) {
    static u8 guid[16] = {0x6b, 0x69, 0x6c, 0x6e, 0x3d, 0x91, 0x47, 0xe2,
                          0xa8, 0x5c, 0x0f, 0xb7, 0x24, 0xd6, 0x79, 0x13};
    (void)parameters;
    Backend *backend = NEW(Backend);
    if (!backend || !(backend->stream = stream_create(owner->device))) {
        free(backend);
        return NULL;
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
