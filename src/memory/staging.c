#include "memory/staging.h"

#include <stdlib.h>
#include <string.h>

#include "args/transfer.h"
#include "jit/draft.h"

#define CAPACITY KIB(512)
#define LARGEST_PIECE KIB(256) // the link is quicker than a memcpy

struct Staging {
    Memory pinned;
    Event *uploaded;
    bool in_flight;
    size_t count;
    struct {
        u64 from, to, bytes;
    } pieces[MAX_PIECES];
};

void staging_destroy(Buffer *buffer) {
    Staging *s = buffer->staging;
    if (!s) return;
    if (s->in_flight) buffer->heap->driver->finish_event(s->uploaded);
    if (s->uploaded) buffer->heap->driver->destroy_event(s->uploaded);
    heap_release(buffer->heap, &s->pinned);
    free(s);
    buffer->staging = nullptr;
}

static Staging *staging_of(Buffer *buffer) {
    Heap *heap = buffer->heap;
    if (buffer->staging) return buffer->staging;
    Staging *s = buffer->staging = NEW(Staging);
    if (s && !(heap_allocate(heap, CAPACITY, true, "inputs", &s->pinned) &&
               (s->uploaded = heap->driver->create_event(heap->adapter))))
        staging_destroy(buffer);
    return buffer->staging;
}

static bool await_upload(Buffer *buffer) {
    Staging *s = buffer->staging;
    const bool ok = !s->in_flight || buffer->heap->driver->finish_event(s->uploaded);
    s->in_flight = false;
    return ok;
}

// Only a scheduler's own buffer is staged: no other stream uses it.
bool staging_take(Buffer *buffer, u64 offset, const void *data, u64 size) {
    if (buffer->use != USE_ACTIVATIONS || buffer->regions.count || size > LARGEST_PIECE || (offset | size) % 4)
        return false;
    Staging *s = staging_of(buffer);
    if (!s || s->count == MAX_PIECES || !await_upload(buffer)) return false;
    const u64 from = s->count ? round_up(s->pieces[s->count - 1].from + s->pieces[s->count - 1].bytes, 128) : 0;
    if (from + size > CAPACITY) return false;
    for (size_t i = 0; i < s->count; i++)
        if (offset < s->pieces[i].to + s->pieces[i].bytes && s->pieces[i].to < offset + size) return false;
    memcpy((char *)s->pinned.host + from, data, size);
    s->pieces[s->count].from = from, s->pieces[s->count].to = offset, s->pieces[s->count++].bytes = size;
    return true;
}

static bool scatter(Buffer *buffer, Queue *queue) {
    const Staging *s = buffer->staging;
    Heap *heap = buffer->heap;
    Draft draft;
    draft_start(&draft, "scatter");
    ScatterArgs args = {};
    Grid grid = {.threads = SCATTER_THREADS};
    for (size_t i = 0; i < s->count; i++) {
        args.pieces[i] =
            (Piece){draft_address(&draft, &s->pinned, s->pieces[i].from),
                    draft_address(&draft, &buffer->memory, s->pieces[i].to), (u32)s->pieces[i].bytes, (u32)grid.groups};
        grid.groups += divide_up(s->pieces[i].bytes / 4, SCATTER_THREADS);
    }
    Launch launch;
    return draft_finish(&draft, &heap->jit, grid, &args, sizeof args, &launch) && jit_build(&heap->jit) &&
           heap->driver->launch(queue, &launch, 1);
}

static bool write_pieces(Buffer *buffer, Queue *queue) {
    const Staging *s = buffer->staging;
    bool ok = true;
    for (size_t i = 0; ok && i < s->count; i++)
        ok = buffer->heap->driver->write(queue, &buffer->memory, s->pieces[i].to,
                                         (char *)s->pinned.host + s->pieces[i].from, s->pieces[i].bytes, true);
    return ok;
}

bool staging_flush(Buffer *buffer, Queue *queue) {
    Staging *s = buffer->staging;
    Heap *heap = buffer->heap;
    if (!s || !s->count) return true;
    const bool ok = !queue ? write_pieces(buffer, heap->transfers) && heap->driver->finish(heap->transfers)
                           : (heap->adapter->reads_pinned ? scatter : write_pieces)(buffer, queue) &&
                                 heap->driver->record_event(queue, s->uploaded);
    s->count = 0;
    s->in_flight = ok && queue;
    return heap_check(heap, ok);
}
