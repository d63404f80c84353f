// An event as a line of CSV, or of a Chrome trace. Nothing here depends on the host's locale.
#pragma once

#include "trace/event.h"

#define LONGEST_TEXT 255 // bytes of a field; the rest is cut off
#define LONGEST_LINE KIB(16)

// Each writes at `out`, and returns the end of what it wrote.
typedef struct {
    const char *extension;
    const char *ending; // follows the last line
    char *(*header)(char *out);
    char *(*line)(char *out, const TraceEvent *event, u64 shown_from);
} TraceEncoding;

extern const TraceEncoding CSV_ENCODING, CHROME_ENCODING;
