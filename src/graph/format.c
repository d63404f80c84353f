#include "graph/format.h"

#define DENSE_ROW(name, size) {#name, {.weights = 1, .bytes = size}},
#define BLOCK_ROW(name, prefix, shape) {#name, shape},

static const struct {
    const char *name;
    BlockShape shape;
} FORMATS[FORMAT_COUNT] = {{"unknown", {.weights = 1}}, DENSE_FORMATS(DENSE_ROW) BLOCK_FORMATS(BLOCK_ROW)};

const char *format_name(Format format) { return FORMATS[format].name; }
const BlockShape *format_shape(Format format) { return &FORMATS[format].shape; }
