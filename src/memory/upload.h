// Drivers upload ordinary memory through one thread's copy into pinned memory, at a fraction of the link's rate. So
// large uploads are copied by several threads, into pinned slots of Kiln's own, or on an integrated GPU straight into
// the buffer. The caller holds the lock.
#pragma once

#include "memory/heap.h"

// As the driver's `write`. A pinned buffer's bytes count as lasting.
bool upload(Heap *heap, Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool lasting);

// Pinned memory that the host may upload from needs no such copy.
void note_pinned(Heap *heap, const Memory *memory);
void forget_pinned(Heap *heap, const Memory *memory);
