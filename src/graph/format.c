#include "graph/format.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

#define DENSE_ROW(name, size) {#name, NULL, NULL, {.weights = 1, .bytes = size}},
#define BLOCK_ROW(name, prefix, shape) {#name, #prefix, "ROW(" #name ", " #prefix ", " #shape ")", shape},

static const struct {
    const char *name, *prefix, *row;
    BlockShape shape;
} FORMATS[FORMAT_COUNT] = {{"unknown", NULL, NULL, {.weights = 1}}, DENSE_FORMATS(DENSE_ROW) BLOCK_FORMATS(BLOCK_ROW)};

const char *format_name(Format format) { return FORMATS[format].name; }
const char *format_prefix(Format format) { return FORMATS[format].prefix; }
const char *format_row(Format format) { return FORMATS[format].row; }
const BlockShape *format_shape(Format format) { return &FORMATS[format].shape; }

LevelTable *format_table(Format format) {
    static LevelTable tables[FORMAT_COUNT];
    return &tables[format];
}

float float_at(Format format, const void *bytes) {
    union {
        u32 bits;
        float value;
    } v = {0};
    memcpy(&v, bytes, format_bytes(format, 1));
    if (format == FORMAT_F8_E4M3)
        return (v.bits & 127) == 127 ? NAN : 256 * half_to_float((u16)((v.bits + (v.bits & 128)) << 7));
    if (format == FORMAT_BF16) v.bits <<= 16;
    return format == FORMAT_F16 ? half_to_float((u16)v.bits) : v.value;
}
