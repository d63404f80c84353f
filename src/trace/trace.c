#include "trace/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "base/settings.h"

static FILE *file;
static Mutex mutex = MUTEX_INITIALIZER;

static void open_trace(void) {
    const char *path = settings()->trace;
    if (!path) return;
    file = fopen(path, "we");
    if (!file) {
        log_line(LOG_WARNING,
                 "cannot write the trace to %s (%s); running without it. Set GGML_KILN_TRACE or --trace to a file in a "
                 "writable folder",
                 path, strerror(errno));
        return;
    }
    fputs("device,graph,launch,kernel,ops,tensor,groups,group_size,started_us,released_us,ended_us\n", file);
    fflush(file);
}

bool trace_is_on(void) {
    static Once once = ONCE_INITIALIZER;
    os_once(&once, open_trace);
    return file;
}

// Tensor names come from model files. An apostrophe keeps a spreadsheet from reading one as a formula.
static void write_text(const char *text) {
    fputs(*text && strchr("=+-@\t\r", *text) ? "\"'" : "\"", file);
    for (; *text; text++) {
        if (*text == '"') fputc('"', file);
        fputc(*text, file);
    }
    fputc('"', file);
}

void trace_write(const TraceRow *rows, size_t count) {
    os_lock(&mutex);
    for (const TraceRow *row = rows; row < rows + count; row++) {
        fprintf(file, "%s,%" PRIu64 ",%" PRIu64 ",%s,%s,", row->device, row->graph, row->launch, row->label->kernel,
                row->label->ops);
        write_text(row->label->tensor);
        fprintf(file, ",%u,%u,%.3f,%.3f,%.3f\n", row->groups, row->group_size, row->started_us, row->released_us,
                row->ended_us);
    }
    fflush(file);
    os_unlock(&mutex);
}
