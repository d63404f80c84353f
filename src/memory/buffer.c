#include "memory/buffer.h"

#include <stdlib.h>

#include "memory/staging.h"
#include "memory/tiles.h"
#include "memory/upload.h"

Buffer *buffer_create(Heap *heap, u64 size, bool pinned) {
    Buffer *buffer = heap_open(heap) ? NEW(Buffer) : nullptr;
    if (buffer && heap_allocate(heap, size, pinned, "a buffer", &buffer->memory)) {
        buffer->heap = heap;
        os_lock(&heap->mutex);
        if (pinned) note_pinned(heap, &buffer->memory);
        os_unlock(&heap->mutex);
        return buffer;
    }
    free(buffer);
    return nullptr;
}

void buffer_destroy(Buffer *buffer) {
    Heap *heap = buffer->heap;
    os_lock(&heap->mutex);
    if (buffer->memory.host) forget_pinned(heap, &buffer->memory);
    else heap->epoch++;
    os_unlock(&heap->mutex);
    staging_destroy(buffer);
    heap_release(heap, &buffer->memory);
    free(buffer->regions.items);
    free(buffer);
}

bool buffer_reserve(Buffer **buffer, Heap *heap, u64 size, bool pinned) {
    if (*buffer && (*buffer)->memory.size >= size) return true;
    if (*buffer) buffer_destroy(*buffer);
    return (*buffer = buffer_create(heap, power_of_two_from(size), pinned));
}

// Every access passes here, with the lock held, so that it finds staged writes done and its range in ggml's layout.
static bool make_plain(Buffer *buffer, u64 offset, u64 size) {
    return staging_flush(buffer, nullptr) && tiles_undo((Range){buffer, offset, offset + size});
}

static Queue *begin_access(Heap *heap, Queue *queue) {
    os_lock(&heap->mutex);
    return queue ? queue : heap->transfers;
}

static bool end_access(Heap *heap, Queue *queue, bool ok) {
    os_unlock(&heap->mutex);
    return heap_check(heap, ok && (queue != heap->transfers || heap->driver->finish(queue)));
}

bool buffer_write(Buffer *buffer, Queue *queue, u64 offset, const void *data, u64 size) {
    Heap *heap = buffer->heap;
    Queue *used = begin_access(heap, queue);
    if (!queue && staging_take(buffer, offset, data, size)) return end_access(heap, nullptr, true);
    return end_access(heap, used,
                      make_plain(buffer, offset, size) &&
                          upload(heap, used, &buffer->memory, offset, data, size, !queue));
}

bool buffer_read(Buffer *buffer, Queue *queue, u64 offset, void *data, u64 size) {
    Heap *heap = buffer->heap;
    Queue *used = begin_access(heap, queue);
    return end_access(
        heap, used, make_plain(buffer, offset, size) && heap->driver->read(used, &buffer->memory, offset, data, size));
}

// Two heaps are locked in the order of their addresses.
bool buffer_copy(Buffer *to, Queue *queue, u64 to_offset, Buffer *from, u64 from_offset, u64 size) {
    if (to == from && to_offset == from_offset) return true; // drivers may refuse ranges that overlap
    Heap *heap = from->heap;
    if (to->heap < heap) os_lock(&to->heap->mutex);
    Queue *used = begin_access(heap, queue);
    if (to->heap > heap) os_lock(&to->heap->mutex);
    const bool ok = make_plain(from, from_offset, size) && make_plain(to, to_offset, size) &&
                    heap->driver->copy(used, &to->memory, to_offset, &from->memory, from_offset, size);
    if (to->heap != heap) os_unlock(&to->heap->mutex);
    return end_access(heap, used, ok);
}

bool buffer_fill(Buffer *buffer, u64 offset, u8 value, u64 size) {
    Heap *heap = buffer->heap;
    Queue *used = begin_access(heap, nullptr);
    return end_access(
        heap, used, make_plain(buffer, offset, size) && heap->driver->fill(used, &buffer->memory, offset, value, size));
}
