#include "trace/encode.h"

#include <stdlib.h>
#include <string.h>

static char *put_number(char *out, u64 value) {
    char digits[20];
    size_t count = 0;
    do digits[count++] = (char)('0' + value % 10);
    while (value /= 10);
    while (count) *out++ = digits[--count];
    return out;
}

static char *put_microseconds(char *out, u64 nanoseconds) {
    out = put_number(out, nanoseconds / 1000);
    put_number(out, 1000 + nanoseconds % 1000);
    *out = '.';
    return out + 4;
}

// The bytes of the UTF-8 character here, or 0 if it is malformed, as it is where ggml has cut a long name.
static size_t character_length(const u8 *c) {
    if (*c < 0x80) return 1;
    const size_t length = *c < 0xc2 ? 0 : *c < 0xe0 ? 2 : *c < 0xf0 ? 3 : *c < 0xf5 ? 4 : 0;
    for (size_t i = 1; i < length; i++)
        if ((c[i] & 0xc0) != 0x80) return 0;
    const bool overlong = (*c == 0xe0 && c[1] < 0xa0) || (*c == 0xf0 && c[1] < 0x90);
    return overlong || (*c == 0xed && c[1] >= 0xa0) || (*c == 0xf4 && c[1] >= 0x90) ? 0 : length;
}

// Names come from model files. Control characters and stray bytes become '?'.
static char *put_text(char *out, const char *text, bool json) {
    *out++ = '"';
    if (!json && *text && strchr(TRACE_FORMULA_STARTS, *text)) *out++ = '\'';
    for (const u8 *c = (const u8 *)text, *start = c; *c && c - start < LONGEST_TEXT;) {
        size_t length = *c < ' ' ? 0 : character_length(c);
        if (*c == '"' || (json && *c == '\\')) *out++ = json ? '\\' : '"';
        if (!length) *out++ = '?', c++;
        while (length--) *out++ = (char)*c++;
    }
    *out = '"';
    return out + 1;
}

// Writes nothing for a blank field.
static char *put_field(char *out, const TraceEvent *event, const TraceField *field, bool json) {
    const void *member = (const char *)event + field->offset;
    if (field->type == FIELD_TEXT) {
        const char *text = *(const char *const *)member;
        return text && *text ? put_text(out, text, json) : out;
    }
    const u64 value = *(const u64 *)member;
    if (field->type == FIELD_INDEX ? event->kind != TRACE_LAUNCH : !value) return out;
    return field->type == FIELD_TIME ? put_microseconds(out, value) : put_number(out, value);
}

static char *csv_header(char *out) {
    out = stpcpy(out, "kind");
    for (size_t i = 0; i < TRACE_FIELD_COUNT; i++) out = stpcpy(stpcpy(out, ","), TRACE_FIELDS[i].name);
    return stpcpy(out, "\n");
}

static char *csv_line(char *out, const TraceEvent *event, u64) {
    out = stpcpy(out, TRACE_KIND_NAMES[event->kind]);
    for (size_t i = 0; i < TRACE_FIELD_COUNT; i++) out = put_field(stpcpy(out, ","), event, &TRACE_FIELDS[i], false);
    return stpcpy(out, "\n");
}

// Viewers group tracks by process. The host's threads are one, and each device's streams another.
enum { HOST_PROCESS = 1, FIRST_DEVICE_PROCESS };

static char *chrome_header(char *out) {
    out = put_number(stpcpy(out, "[{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":"), HOST_PROCESS);
    return stpcpy(out, ",\"args\":{\"name\":\"Host\"}}");
}

static char *chrome_line(char *out, const TraceEvent *event, u64 shown_from) {
    const TraceKind kind = event->kind;
    const char *name = kind == TRACE_DEVICE   ? "process_name"
                       : kind == TRACE_LAUNCH ? event->kernel
                       : kind == TRACE_COPY   ? event->ops
                                              : TRACE_KIND_NAMES[kind];
    out = put_text(stpcpy(out, ",\n{\"name\":"), name, true);
    out = put_text(stpcpy(out, ",\"cat\":"), TRACE_KIND_NAMES[kind], true);
    out = put_text(stpcpy(out, ",\"ph\":"), kind == TRACE_DEVICE ? "M" : kind == TRACE_DECLINED ? "i" : "X", true);
    const bool on_device = kind == TRACE_DEVICE || kind == TRACE_LAUNCH;
    const u64 process = on_device ? FIRST_DEVICE_PROCESS + strtoull(event->device + strlen("KILN"), nullptr, 10) : 0;
    out = put_number(stpcpy(out, ",\"pid\":"), on_device ? process : HOST_PROCESS);
    out = put_number(stpcpy(out, ",\"tid\":"), event->track);
    out = put_microseconds(stpcpy(out, ",\"ts\":"), shown_from);
    if (kind >= TRACE_LAUNCH) out = put_microseconds(stpcpy(out, ",\"dur\":"), event->ended - shown_from);
    out = stpcpy(out, ",\"args\":{");
    if (kind == TRACE_DEVICE) out = stpcpy(put_text(stpcpy(out, "\"name\":"), event->device, true), ",");
    for (const TraceField *field = TRACE_FIELDS; field < TRACE_FIELDS + TRACE_FIELD_COUNT; field++) {
        char *value = stpcpy(stpcpy(stpcpy(out, "\""), field->name), "\":"),
             *end = put_field(value, event, field, true);
        if (end > value) out = stpcpy(end, ",");
    }
    return stpcpy(out - (out[-1] == ','), "}}");
}

const TraceEncoding CSV_ENCODING = {".csv", "", csv_header, csv_line};
const TraceEncoding CHROME_ENCODING = {".json", "\n]\n", chrome_header, chrome_line};
