#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static void print_line(LogLevel, const char *line) { fprintf(stderr, "kiln: %s\n", line); }

static LogSink sink = print_line;
static LogLevel detail = LOG_NOTICE;

LogSink log_set_sink(LogSink new_sink) {
    const LogSink old = sink;
    sink = new_sink;
    return old;
}

void log_set_level(LogLevel most_detailed) { detail = most_detailed; }
bool log_wants(LogLevel level) { return level <= detail; }

void log_line(LogLevel level, const char *format, ...) {
    if (!log_wants(level)) return;
    char line[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    sink(level, line);
}
