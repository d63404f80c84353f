#include "report/reader.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "trace/encode.h"

#define MOST_COLUMNS 64
#define LARGEST_NUMBER 4e18

typedef struct {
    FILE *file;
    const char *name;
    EventSink sink;
    void *context;
    size_t line, event_line; // where reading is, and where the present event began
    size_t event_bytes, events;
    TraceEvent event;
    char texts[TRACE_FIELD_COUNT][LONGEST_TEXT + 4];
    char record[LONGEST_LINE], *cells[MOST_COLUMNS];
    size_t cell_count;
    char delimiter; // the last one met
} Reader;

static int next(Reader *r) {
    const int c = getc_unlocked(r->file);
    r->line += c == '\n';
    return c;
}

static int peek(Reader *r) { return ungetc(getc_unlocked(r->file), r->file); }

static int skip_space(Reader *r) {
    while (peek(r) > 0 && strchr(" \t\r\n", peek(r))) next(r);
    return peek(r);
}

static bool foreign(const Reader *r, const char *reason) {
    return log_error("%s is not one of Kiln's traces: %s. Record one with `kiln run --trace FILE.csv -- COMMAND`",
                     r->name, reason);
}

static bool damaged(const Reader *r, const char *reason) {
    return log_error("%s is damaged at line %zu: %s. Delete that event, or record the trace again", r->name,
                     r->event_line, reason);
}

static bool cut_short(const Reader *r) {
    log_line(LOG_WARNING, "%s stops in the middle of line %zu; using what comes before", r->name, r->line);
    return true;
}

// Whatever reaches a terminal must not steer it.
static void copy_printable(char *to, size_t size, const char *text) {
    snprintf(to, size, "%s", text);
    for (u8 *c = (u8 *)to; *c; c++) {
        if (*c == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0) c[0] = c[1] = '?';
        if (*c < ' ' || *c == 0x7f) *c = '?';
    }
}

static void set_text(Reader *r, size_t field, const char *text) {
    copy_printable(r->texts[field], sizeof r->texts[field], text);
    *(const char **)((char *)&r->event + TRACE_FIELDS[field].offset) = r->texts[field];
}

static bool set_number(Reader *r, size_t field, double value) {
    if (TRACE_FIELDS[field].type == FIELD_TIME) value = round(value * 1000);
    if (!(value >= 0 && value < LARGEST_NUMBER) || value != floor(value)) return false;
    *(u64 *)((char *)&r->event + TRACE_FIELDS[field].offset) = (u64)value;
    return true;
}

static bool bad_value(const Reader *r, size_t field, const char *value) {
    char shown[40], reason[160];
    copy_printable(shown, sizeof shown, value);
    snprintf(reason, sizeof reason, "%s is '%s', but must be a plain number, such as %s", TRACE_FIELDS[field].name,
             shown, TRACE_FIELDS[field].type == FIELD_TIME ? "1234.5" : "1234");
    return damaged(r, reason);
}

static bool begin_event(Reader *r, const char *kind) {
    r->event = (TraceEvent){};
    while (r->event.kind < TRACE_KIND_COUNT && strcasecmp(kind, TRACE_KIND_NAMES[r->event.kind]) != 0) r->event.kind++;
    return r->event.kind < TRACE_KIND_COUNT;
}

static bool end_event(Reader *r) {
    const TraceEvent *e = &r->event;
    const char *fault = !*e->device                              ? "it names no device"
                        : e->kind == TRACE_LAUNCH && !*e->kernel ? "it names no kernel"
                        : !e->started || !e->ended               ? "it lacks started_us or ended_us"
                        : e->ended < e->started                  ? "it ends before it starts"
                                                                 : r->sink(r->context, e);
    r->events++;
    return !fault || damaged(r, fault);
}

typedef enum { RECORD_WHOLE, RECORD_LAST, RECORD_TOO_LONG } RecordEnd;

// Spaces around a cell are dropped, unless they are within its quotes.
static RecordEnd read_record(Reader *r, const char *delimiters) {
    char *out = r->record, *end = out; // of the cell, without its trailing spaces
    r->cells[0] = out, r->cell_count = 1, r->event_line = r->line;
    for (bool quoted = false; out < r->record + sizeof r->record - 1 && r->cell_count < MOST_COLUMNS;) {
        const int c = next(r);
        if (c == '"' && !(quoted && peek(r) == '"' && next(r))) {
            quoted = !quoted;
        } else if (c == EOF || (!quoted && (c == '\n' || c == '\r'))) {
            if (c == '\r' && peek(r) == '\n') next(r);
            *end = 0;
            return c == EOF ? RECORD_LAST : RECORD_WHOLE;
        } else if (!quoted && c && strchr(delimiters, c)) {
            *end++ = 0;
            r->cells[r->cell_count++] = out = end, r->delimiter = (char)c;
        } else if (quoted || c != ' ') {
            *out++ = (char)(c ? c : '?');
            end = out;
        } else if (out > r->cells[r->cell_count - 1]) {
            *out++ = ' ';
        }
    }
    return RECORD_TOO_LONG;
}

static size_t column_named(const Reader *r, const char *name) {
    size_t column = 0;
    while (column < r->cell_count && strcasecmp(r->cells[column], name) != 0) column++;
    return column;
}

static bool read_row(Reader *r, size_t kind_column, const size_t *columns) {
    if (!begin_event(r, r->cells[kind_column])) return damaged(r, "its kind is none that Kiln writes");
    for (size_t f = 0; f < TRACE_FIELD_COUNT; f++) {
        char *cell = r->cells[columns[f]], *end = cell;
        if (TRACE_FIELDS[f].type == FIELD_TEXT)
            set_text(r, f, cell + (*cell == '\'' && cell[1] && strchr(TRACE_FORMULA_STARTS, cell[1])));
        else if (!set_number(r, f, strtod(cell, &end)) || *end) return bad_value(r, f, cell);
    }
    return end_event(r);
}

static bool is_blank_row(const Reader *r) {
    for (size_t i = 0; i < r->cell_count; i++)
        if (*r->cells[i]) return false;
    return true;
}

// A spreadsheet may have saved the file with another delimiter, or with more columns.
static bool read_csv(Reader *r) {
    if (read_record(r, ",;\t") == RECORD_TOO_LONG || column_named(r, "kind") == r->cell_count)
        return foreign(r, "it starts neither with a CSV header that has the column 'kind', nor with a JSON array");
    const size_t width = r->cell_count, kind_column = column_named(r, "kind");
    const char delimiter[] = {r->delimiter, 0};
    char reason[96];
    size_t columns[TRACE_FIELD_COUNT];
    for (size_t f = 0; f < TRACE_FIELD_COUNT; f++) {
        snprintf(reason, sizeof reason, "its header lacks the column '%s'", TRACE_FIELDS[f].name);
        if ((columns[f] = column_named(r, TRACE_FIELDS[f].name)) == width) return foreign(r, reason);
    }
    while (peek(r) != EOF) {
        const RecordEnd end = read_record(r, delimiter);
        if (end == RECORD_TOO_LONG) return damaged(r, "the row is over 16 KiB or 64 columns, or a quote is left open");
        if (is_blank_row(r)) continue;
        if (end == RECORD_LAST && r->cell_count < width && r->line == r->event_line) return cut_short(r);
        snprintf(reason, sizeof reason, "the row has %zu columns, and the header %zu", r->cell_count, width);
        if (r->cell_count != width) return damaged(r, reason);
        if (!read_row(r, kind_column, columns)) return false;
    }
    return true;
}

// A byte at a time, so that Jansson takes nothing beyond the event.
static size_t feed_json(void *buffer, size_t size, void *reader) {
    Reader *r = reader;
    const int c = ++r->event_bytes > LONGEST_LINE ? EOF : next(r);
    *(char *)buffer = (char)c;
    return size && c != EOF;
}

// Events of other categories are for the viewer.
static bool read_object(Reader *r, const json_t *object) {
    const char *kind = json_string_value(json_object_get(object, "cat"));
    if (!kind || !begin_event(r, kind)) return true;
    for (size_t f = 0; f < TRACE_FIELD_COUNT; f++) {
        const json_t *value = json_object_get(json_object_get(object, "args"), TRACE_FIELDS[f].name);
        const char *text = json_string_value(value);
        if (TRACE_FIELDS[f].type == FIELD_TEXT) set_text(r, f, text ? text : "");
        else if (value && !(json_is_number(value) && set_number(r, f, json_number_value(value))))
            return bad_value(r, f, text ? text : "something else");
    }
    return end_event(r);
}

// As in Perfetto, the closing bracket may be missing.
static bool read_chrome(Reader *r) {
    for (next(r); skip_space(r) != ']' && peek(r) != EOF;) {
        r->event_line = r->line, r->event_bytes = 0;
        if (peek(r) != '{')
            return r->events ? damaged(r, "an event should start here") : foreign(r, "it has no events");
        json_error_t error;
        json_t *object = json_load_callback(feed_json, r, JSON_DISABLE_EOF_CHECK, &error);
        if (!object && feof(r->file)) return cut_short(r);
        if (!object) {
            char reason[sizeof error.text];
            copy_printable(reason, sizeof reason, r->event_bytes > LONGEST_LINE ? "it is over 16 KiB" : error.text);
            return damaged(r, reason);
        }
        const bool ok = read_object(r, object);
        json_decref(object);
        if (!ok) return false;
        if (skip_space(r) == ',') next(r);
    }
    return r->events || foreign(r, "none of its events is Kiln's");
}

static bool read_events(Reader *r) {
    if (peek(r) == 0xef) next(r), next(r), next(r); // a byte order mark
    switch (skip_space(r)) {
    case EOF: return !ferror(r->file) && foreign(r, "it is empty");
    case 0xfe:
    case 0xff: return log_error("%s seems to be UTF-16; save it as UTF-8", r->name);
    case 0x1f: return log_error("%s seems to be compressed; unpack it with gunzip", r->name);
    case '{': return foreign(r, "it is a JSON object, and Kiln writes an array");
    case '[': return read_chrome(r);
    default: return read_csv(r);
    }
}

bool read_trace(FILE *file, const char *name, EventSink sink, void *context) {
    Reader *r = NEW(Reader);
    if (!r) return false;
    r->file = file, r->name = name, r->sink = sink, r->context = context, r->line = 1;
    const bool ok = read_events(r);
    free(r);
    return ferror(file) ? log_error("cannot read %s (%s); give the trace's file", name, strerror(errno)) : ok;
}
