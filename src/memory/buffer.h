// A host's buffer. Whatever Kiln does to its bytes, these functions see them in ggml's layout.
#pragma once

#include "graph/view.h"
#include "memory/heap.h"

typedef enum { USE_ANY, USE_WEIGHTS, USE_ACTIVATIONS } BufferUse;

typedef struct Region Region;
typedef struct Staging Staging;

struct Buffer {
    Heap *heap;
    Memory memory;
    _Atomic BufferUse use; // as the host last marked it
    LIST(Region) regions;
    Staging *staging;
};

Buffer *buffer_create(Heap *heap, u64 size, bool pinned);
void buffer_destroy(Buffer *buffer);

// Replaces a buffer that is absent or too small, and idle. Its bytes are lost.
bool buffer_reserve(Buffer **buffer, Heap *heap, u64 size, bool pinned);

// With a queue these run in its order. Without one they have happened, to any later observer, when they return.
bool buffer_write(Buffer *buffer, Queue *queue, u64 offset, const void *data, u64 size);
bool buffer_read(Buffer *buffer, Queue *queue, u64 offset, void *data, u64 size);
bool buffer_fill(Buffer *buffer, u64 offset, u8 value, u64 size);

// The queue is of the source's device, which must be the target's or connected to it.
bool buffer_copy(Buffer *to, Queue *queue, u64 to_offset, Buffer *from, u64 from_offset, u64 size);
