// Messages go to the host's log, or to standard error before there is a host.
// A failure is logged once, where it is found, with its cause and cure. Callers pass on only `false`.
#pragma once

#include "base/types.h"

typedef enum { LOG_ERROR, LOG_WARNING, LOG_NOTICE, LOG_INFO, LOG_DEBUG } LogLevel;

typedef void (*LogSink)(LogLevel level, const char *line);

LogSink log_set_sink(LogSink sink); // returns the one before
void log_set_level(LogLevel most_detailed);
bool log_wants(LogLevel level);
[[gnu::format(printf, 2, 3)]] void log_line(LogLevel level, const char *format, ...);

// Evaluates to false, for `return log_error(...)`.
#define log_error(...) (log_line(LOG_ERROR, __VA_ARGS__), failure())
static inline bool failure() { return false; }
