#include "trace/trace.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/os.h"
#include "base/settings.h"
#include "trace/encode.h"

#define BUFFER_BYTES KIB(256)
#define FLUSH_INTERVAL 100000000 // nanoseconds; most calls wait for the flush that follows a graph

static struct {
    const TraceEncoding *encoding;
    char path[PATH_MAX];
    int file;
    double origin;
    Mutex mutex;
    char *buffer, *end;
    u64 written, flushed_at;
    bool failed;
} trace = {.mutex = MUTEX_INITIALIZER};

static const TraceEncoding *encoding_for(const char *path) {
    const char *extension = strrchr(path, '.');
    if (extension && !strcasecmp(extension, CSV_ENCODING.extension)) return &CSV_ENCODING;
    if (extension && !strcasecmp(extension, CHROME_ENCODING.extension)) return &CHROME_ENCODING;
    log_error("cannot write the trace to '%s', whose name gives no format; running without it. Set GGML_KILN_TRACE or "
              "--trace to a file that ends in .csv or .json",
              path);
    return nullptr;
}

static bool cannot_write(const char *path) {
    return log_error("cannot write the trace to '%s' (%s); running without it. Set GGML_KILN_TRACE or --trace to a "
                     "file in a writable folder",
                     path, strerror(errno));
}

bool trace_path_is_usable(const char *path) { return encoding_for(path) && (os_can_write(path) || cannot_write(path)); }

// Each flush writes the file's ending too, and the next overwrites it.
static void flush() {
    const size_t size = (size_t)(trace.end - trace.buffer);
    const char *end = stpcpy(trace.end, trace.encoding->ending);
    if (size && !trace.failed && !os_write_at(trace.file, trace.written, trace.buffer, (size_t)(end - trace.buffer))) {
        log_error("the trace in '%s' ends here (%s); free some space, or choose another folder", trace.path,
                  strerror(errno));
        trace.failed = true;
    }
    trace.written += size, trace.end = trace.buffer, trace.flushed_at = trace_now();
}

void trace_start() {
    const char *path = settings()->trace;
    if (!path || !trace_path_is_usable(path)) return;
    trace.encoding = encoding_for(path);
    snprintf(trace.path, sizeof trace.path, "%s", path);
    trace.file = os_claim_file(trace.path);
    if (trace.file < 0 && errno == EWOULDBLOCK) { // a server's children inherit the setting
        snprintf(trace.path, sizeof trace.path, "%.*s.%d%s", (int)(strrchr(path, '.') - path), path, os_process_id(),
                 trace.encoding->extension);
        log_line(LOG_WARNING, "another process is writing '%s', so this one's trace is '%s'", path, trace.path);
        trace.file = os_claim_file(trace.path);
    }
    if (trace.file < 0) cannot_write(trace.path);
    else trace.buffer = allocate_zeroed(BUFFER_BYTES, 1);
    if (!trace.buffer) return;
    trace.origin = os_seconds();
    trace.end = trace.encoding->header(trace.buffer);
    flush();
}

bool trace_is_on() { return trace.buffer; }
u64 trace_now() { return trace_is_on() ? 1 + (u64)((os_seconds() - trace.origin) * 1e9) : 0; }

u64 trace_new_track() {
    static _Atomic u64 tracks;
    return ++tracks;
}

static void add(const TraceEvent *event, u64 shown_from) {
    if (trace.end + LONGEST_LINE > trace.buffer + BUFFER_BYTES) flush();
    trace.end = trace.encoding->line(trace.end, event, shown_from);
}

void trace_call(TraceEvent *event) {
    static thread_local u64 thread;
    if (!trace_is_on()) return;
    event->track = thread ? thread : (thread = trace_new_track());
    event->ended = trace_now();
    if (!event->started) event->started = event->ended;
    os_lock(&trace.mutex);
    add(event, event->started);
    if (event->kind == TRACE_DEVICE || event->ended > trace.flushed_at + FLUSH_INTERVAL) flush();
    os_unlock(&trace.mutex);
}

void trace_span(TraceKind kind, const char *device, u64 started, const char *note) {
    if (trace_is_on()) trace_call(&(TraceEvent){.kind = kind, .device = device, .started = started, .note = note});
}

void trace_launch(const TraceEvent *launch, u64 predecessor_ended) {
    os_lock(&trace.mutex);
    add(launch, trace_own_start(launch, predecessor_ended));
    os_unlock(&trace.mutex);
}

void trace_flush() {
    if (!trace_is_on()) return;
    os_lock(&trace.mutex);
    flush();
    os_unlock(&trace.mutex);
}
