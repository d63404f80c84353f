#include "memory/upload.h"

#include <string.h>

#include "base/alloc.h"

#define COPIERS 12
#define SLOTS 2 // for each copier: it fills one while the device reads the other
#define SLOT_BYTES MIB(2)
#define SMALLEST_PIECE KIB(512)
#define SMALLEST_UPLOAD (4 * SMALLEST_PIECE)

struct Uploader {
    LIST(Memory) pinned;
    bool tried_slots, has_slots;
    Memory slots;
    Event *emptied[COPIERS * SLOTS];
    size_t next_slot[COPIERS];
};

typedef struct {
    Heap *heap;
    Queue *queue;
    const Memory *memory;
    const char *data;
    u64 offset, size, piece;
    _Atomic u64 taken;
    atomic_bool failed;
} Upload;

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
    bool ok = heap->driver->allocate(heap->adapter, COUNT_OF(u->emptied) * SLOT_BYTES, true, &u->slots);
    for (size_t i = 0; ok && i < COUNT_OF(u->emptied); i++)
        ok = (u->emptied[i] = heap->driver->create_event(heap->adapter));
    return u->has_slots = ok;
}

static void copy_pieces(void *context, size_t copier) {
    Upload *job = context;
    Uploader *u = job->heap->uploader;
    const Driver *driver = job->heap->driver;
    for (u64 start; !job->failed && (start = atomic_fetch_add(&job->taken, job->piece)) < job->size;) {
        const size_t slot = copier * SLOTS + u->next_slot[copier]++ % SLOTS;
        const u64 bytes = smaller(job->piece, job->size - start);
        char *staged = (char *)u->slots.host + slot * SLOT_BYTES;
        if (!driver->finish_event(u->emptied[slot]) ||
            !driver->write(job->queue, job->memory, job->offset + start, memcpy(staged, job->data + start, bytes),
                           bytes, true) ||
            !driver->record_event(job->queue, u->emptied[slot]))
            job->failed = true;
    }
}

bool upload(Heap *heap, Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool lasting) {
    const bool has_link = !heap->adapter->is_integrated || heap->adapter->is_cpu; // a CPU stands in for a card
    Uploader *u = uploader_of(heap);
    const bool pinned = u && is_pinned(u, data);
    if (!u || pinned || size < SMALLEST_UPLOAD || !has_link || !has_slots(heap, u))
        return heap->driver->write(queue, memory, offset, data, size, lasting || pinned);
    const u64 piece = clamped(round_up(size / COUNT_OF(u->emptied), KIB(4)), SMALLEST_PIECE, SLOT_BYTES);
    Upload job = {heap, queue, memory, data, offset, size, piece, 0, false};
    os_in_parallel(smaller(divide_up(size, piece), COPIERS), copy_pieces, &job);
    return !job.failed;
}
