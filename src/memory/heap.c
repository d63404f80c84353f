#include "memory/heap.h"

#include "base/log.h"

#define PADDING 16 // kernels read whole words around a block's last bytes

void heap_init(Heap *heap, Adapter *adapter) {
    *heap =
        (Heap){.adapter = adapter, .driver = adapter->driver, .jit = {.adapter = adapter}, .mutex = MUTEX_INITIALIZER};
}

bool heap_open(Heap *heap) {
    os_lock(&heap->mutex);
    if (!heap->tried_opening && heap->driver->open(heap->adapter))
        heap->transfers = heap->driver->create_queue(heap->adapter);
    heap->tried_opening = true;
    const bool open = heap->transfers;
    os_unlock(&heap->mutex);
    return open;
}

u64 heap_free_memory(Heap *heap) { return heap_open(heap) ? heap->driver->free_memory(heap->adapter) : 0; }

bool heap_allocate(Heap *heap, u64 size, bool pinned, const char *purpose, Memory *memory) {
    Adapter *adapter = heap->adapter;
    // Some drivers grant more than the device has, and the process is killed when it touches the excess.
    const u64 counted = pinned ? 0 : smaller(size, adapter->memory) + PADDING;
    const bool fits = atomic_fetch_add(&heap->allocated, counted) + counted <= adapter->memory || pinned;
    if (fits && heap->driver->allocate(adapter, size + PADDING, pinned, memory)) return true;
    atomic_fetch_sub(&heap->allocated, counted);
    *memory = (Memory){};
    const double mib = (double)size / MIB(1);
    if (pinned)
        return log_error("cannot pin %.1f MiB of host memory for %s; close other programs, or use a smaller batch", mib,
                         purpose);
    return log_error("cannot allocate %.1f MiB for %s on %s, which has %.0f MiB free and gives at most %.0f MiB at "
                     "once; use a smaller model "
                     "or context, or fewer layers on the GPU",
                     mib, purpose, adapter->name, (double)heap->driver->free_memory(adapter) / MIB(1),
                     (double)adapter->largest_allocation / MIB(1));
}

void heap_release(Heap *heap, Memory *memory) {
    if (!memory->host) atomic_fetch_sub(&heap->allocated, memory->size);
    if (memory->size) heap->driver->release(heap->adapter, memory);
    *memory = (Memory){};
}
