#include "graph/format.h"

#include <math.h>
#include <string.h>

#include "base/half.h"

#define DENSE_TEXTS(name, size) {#name, nullptr, nullptr},
#define BLOCK_TEXTS(name, prefix, shape) {#name, #prefix, "ROW(" #name ", " #prefix ", " #shape ")"},
#define DENSE_SHAPE(name, size) {.weights = 1, .bytes = (size)},
#define BLOCK_SHAPE(name, prefix, shape) shape,

static const struct {
    const char *name, *prefix, *row;
} FORMATS[FORMAT_COUNT] = {{"unknown", nullptr, nullptr}, DENSE_FORMATS(DENSE_TEXTS) BLOCK_FORMATS(BLOCK_TEXTS)};

const BlockShape FORMAT_SHAPES[FORMAT_COUNT] = {{.weights = 1}, DENSE_FORMATS(DENSE_SHAPE) BLOCK_FORMATS(BLOCK_SHAPE)};

const char *format_name(Format format) { return FORMATS[format].name; }
const char *format_prefix(Format format) { return FORMATS[format].prefix; }
const char *format_row(Format format) { return FORMATS[format].row; }

LevelTable *format_table(Format format) {
    static LevelTable tables[FORMAT_COUNT];
    return &tables[format];
}

float float_at(Format format, const void *bytes) {
    union {
        u32 bits;
        float value;
    } v = {};
    memcpy(&v, bytes, format_bytes(format, 1));
    if (format == FORMAT_F8_E4M3)
        return (v.bits & 127) == 127 ? NAN : 256 * half_to_float((u16)((v.bits + (v.bits & 128)) << 7));
    if (format == FORMAT_BF16) v.bits <<= 16;
    return format == FORMAT_F16 ? half_to_float((u16)v.bits) : v.value;
}
