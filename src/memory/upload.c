#include "memory/upload.h"

#include "base/alloc.h"
#include "memory/copiers.h"

#define SLOTS 4 // one is filled while the device reads the others
#define SLOT_BYTES MIB(8)
#define SMALLEST_UPLOAD KIB(512)

struct Uploader {
    LIST(Memory) pinned;
    bool tried_slots, has_slots;
    Memory slots;
    Event *emptied[SLOTS];
    size_t next_slot;
};

static Uploader *uploader_of(Heap *heap) { return heap->uploader ? heap->uploader : (heap->uploader = NEW(Uploader)); }

void note_pinned(Heap *heap, const Memory *memory) {
    if (uploader_of(heap)) (void)APPEND(heap->uploader->pinned, *memory);
}

void forget_pinned(Heap *heap, const Memory *memory) {
    Uploader *u = heap->uploader;
    for (size_t i = 0; u && i < u->pinned.count; i++)
        if (u->pinned.items[i].host == memory->host) u->pinned.items[i] = u->pinned.items[--u->pinned.count];
}

static bool is_pinned(const Uploader *u, const void *data) {
    for (size_t i = 0; i < u->pinned.count; i++)
        if ((uintptr_t)data - (uintptr_t)u->pinned.items[i].host < u->pinned.items[i].size) return true;
    return false;
}

// Without them uploads are only slower.
static bool has_slots(Heap *heap, Uploader *u) {
    if (u->tried_slots) return u->has_slots;
    u->tried_slots = true;
    bool ok = heap->driver->allocate(heap->adapter, SLOTS * SLOT_BYTES, true, &u->slots);
    for (size_t i = 0; ok && i < SLOTS; i++) ok = (u->emptied[i] = heap->driver->create_event(heap->adapter));
    return u->has_slots = ok;
}

static bool write_in_place(Heap *heap, Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size) {
    void *bytes = heap->driver->map(queue, memory, offset, size);
    if (bytes) copy_in_parallel(bytes, data, size);
    return bytes && heap->driver->unmap(queue, memory, bytes);
}

bool upload(Heap *heap, Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool lasting) {
    const bool has_link = !heap->adapter->is_integrated || heap->adapter->is_cpu; // a CPU stands in for a card
    Uploader *u = uploader_of(heap);
    const bool pinned = u && is_pinned(u, data), large = u && !pinned && size >= SMALLEST_UPLOAD;
    if (large && heap->adapter->zero_copy) return write_in_place(heap, queue, memory, offset, data, size);
    if (!large || !has_link || !has_slots(heap, u))
        return heap->driver->write(queue, memory, offset, data, size, lasting || pinned);
    const Driver *driver = heap->driver;
    for (u64 start = 0; start < size; start += SLOT_BYTES) {
        const size_t slot = u->next_slot++ % SLOTS;
        const u64 bytes = smaller(SLOT_BYTES, size - start);
        char *staged = (char *)u->slots.host + slot * SLOT_BYTES;
        if (!driver->finish_event(u->emptied[slot])) return false;
        copy_in_parallel(staged, (const char *)data + start, bytes);
        if (!driver->write(queue, memory, offset + start, staged, bytes, true) ||
            !driver->record_event(queue, u->emptied[slot]))
            return false;
    }
    return true;
}
