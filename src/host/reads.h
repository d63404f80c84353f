// A host cannot learn that a queued read failed, so it gets NaNs in place of stale values. That has to happen at the
// first wait that covers the read, since the host may free the memory afterwards. Streams and events are only keys.
#pragma once

#include <string.h>

#include "base/types.h"

static inline void spoil(void *data, size_t size) { memset(data, 0xff, size); }

bool reads_add(const void *stream, void *data, size_t size);

// The event now stands after the stream's reads so far.
void reads_mark(const void *stream, const void *event);

// Forgets the stream's reads, or those before the event, and first spoils them if the device has failed.
void reads_settle(const void *stream_or_event, bool failed);

// True if the event stands after reads of another stream. Waiting for this one would then cover them unnoticed.
bool reads_precede(const void *event, const void *stream);
