#pragma once

#include "base/types.h"
#include "formats/table.h"

extern const BlockShape FORMAT_SHAPES[FORMAT_COUNT];

const char *format_name(Format format);
static inline const BlockShape *format_shape(Format format) { return &FORMAT_SHAPES[format]; }

// Of a block format: what its kernel header and functions are named by, and its row of the table as text.
const char *format_prefix(Format format);
const char *format_row(Format format);

// The levels of a format's codebook or grid. The host layer fills this in before it admits the format;
// it stays empty for a format that needs none.
typedef struct {
    const u32 *words;
    u32 count;
} LevelTable;

LevelTable *format_table(Format format);

static inline bool is_block_format(Format format) { return format > FORMAT_I64; }
static inline bool is_float_format(Format format) { return format >= FORMAT_F32 && format <= FORMAT_F8_E4M3; }

// Its blocks hold indices into a large table. The one other format without planes has three levels.
static inline bool has_grid(Format format) { return !format_shape(format)->low_bits && format_shape(format)->zero > 1; }

// The value of a float format at that address.
float float_at(Format format, const void *bytes);

// Of `count` values, in whole blocks.
static inline u64 format_bytes(Format format, u64 count) {
    const BlockShape *shape = format_shape(format);
    return (shape->weights == 1 ? count : count / shape->weights) * shape->bytes;
}
