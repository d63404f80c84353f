// Reads a trace in either format, an event at a time, so that its length does not matter.
#pragma once

#include <stdio.h>

#include "trace/event.h"

// The event's texts are never nullptr, hold no control character, and last only for the call. Returns nullptr, or what
// is wrong with the event.
typedef const char *(*EventSink)(void *context, const TraceEvent *event);

// Logs what is wrong with a damaged or foreign file. One that stops in mid-event is read up to there, with a warning.
bool read_trace(FILE *file, const char *name, EventSink sink, void *context);
