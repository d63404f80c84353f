// A host writes a token's inputs one by one, each a blocking call. They are collected in pinned memory instead, and
// uploaded in front of the graph. Such writes name no stream, so they belong to their buffer. The caller holds the
// lock.
#pragma once

#include "memory/buffer.h"

// False if the write does not suit, and the caller must make it.
bool staging_take(Buffer *buffer, u64 offset, const void *data, u64 size);

// Uploads in the queue's order, or with no queue at once.
bool staging_flush(Buffer *buffer, Queue *queue);

void staging_destroy(Buffer *buffer);
