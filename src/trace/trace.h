// The file that GGML_KILN_TRACE asks for. It is whole after every flush, so an interrupted run leaves a usable one.
#pragma once

#include "trace/event.h"

// Logs the cause if no trace can be written there. Leaves an existing file as it is.
bool trace_path_is_usable(const char *path);

// Opens the file if there is one to write. Call it once, before any device is opened.
void trace_start();
bool trace_is_on();

// Nanoseconds into the trace, never 0. It is 0 while there is no trace.
u64 trace_now();

// A call by this thread, from its `started` until now. They do nothing while there is no trace.
void trace_call(TraceEvent *event);
void trace_span(TraceKind kind, const char *device, u64 started, const char *note);

void trace_launch(const TraceEvent *launch, u64 predecessor_ended);
void trace_flush();

// A number that no other stream or thread has.
u64 trace_new_track();
