#pragma once

#include "base/types.h"
#include "formats/table.h"

const char *format_name(Format format);
const BlockShape *format_shape(Format format);

static inline bool is_block_format(Format format) { return format > FORMAT_I64; }
static inline bool is_float_format(Format format) { return format >= FORMAT_F32 && format <= FORMAT_BF16; }

// Of `count` values, in whole blocks.
static inline u64 format_bytes(Format format, u64 count) {
    const BlockShape *shape = format_shape(format);
    return (shape->weights == 1 ? count : count / shape->weights) * shape->bytes;
}
