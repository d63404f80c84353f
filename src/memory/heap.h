// One device's memory, and what managing it needs.
#pragma once

#include <stdatomic.h>

#include "base/os.h"
#include "jit/jit.h"

typedef struct Uploader Uploader;

typedef struct {
    Adapter *adapter;
    const Driver *driver;
    Jit jit;
    bool tried_opening;
    Queue *transfers;      // for accesses that name no stream
    Uploader *uploader;    // made on first need
    Mutex mutex;           // guards the jit, every buffer's layout and staged writes, and launching
    u64 epoch;             // rises when a buffer goes or changes its layout, which outdates all plans
    u32 fallbacks;         // times that the adapter has lost a tier
    _Atomic u64 allocated; // bytes of the device
    atomic_bool failed;    // a call that could report nothing has failed, so no later result can be trusted
} Heap;

void heap_init(Heap *heap, Adapter *adapter);

// Creates the driver's context, on first need. Only the first failure is logged.
bool heap_open(Heap *heap);

u64 heap_free_memory(Heap *heap);

// `purpose` completes "cannot allocate 10 MiB for ...".
bool heap_allocate(Heap *heap, u64 size, bool pinned, const char *purpose, Memory *memory);
void heap_release(Heap *heap, Memory *memory);

static inline bool heap_check(Heap *heap, bool ok) {
    if (!ok) heap->failed = true;
    return ok;
}
