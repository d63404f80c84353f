// One host context's ordered work on a device, with its plans and their scratch memory. One thread uses it at a time.
#pragma once

#include "graph/graph.h"
#include "memory/buffer.h"
#include "runtime/devices.h"

typedef struct Stream Stream;

Stream *stream_create(Device *device);
void stream_destroy(Stream *stream);

// For enqueueing: the stream counts as busy from here on.
Queue *stream_queue(Stream *stream);

// Free if nothing was enqueued since the last time.
void stream_finish(Stream *stream);

// Enqueues a graph. `uid` is the host's promise that it is the same as an earlier one, or 0. `describe` fills in the
// nodes, and is not called if the promise suffices.
bool stream_compute(Stream *stream, u64 uid, bool (*describe)(void *context, Graph *graph), void *context);
