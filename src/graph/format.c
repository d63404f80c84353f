#include "graph/format.h"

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
