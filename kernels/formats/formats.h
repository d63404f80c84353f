// Joins the format headers to the table. Each header defines those of these functions that its row calls for:
//   PREFIX_scale(head, tail, quarter, part)  the scale and addend of the 16 weights from 64 quarter + 16 part on
//   PREFIX_place(plane, i)                   the bit of the block at which weight i's field in that plane starts
//   PREFIX_look_up(nibbles)                  the levels that its codebook has for the low four nibbles
// Sixteen such weights have their fields at the same bits of consecutive bytes, or else in consecutive bits.
//
// The compiler is given only the headers of the formats that a variant uses, and their rows as USED_FORMATS. Of those,
// USED_WITH_PLANES and USED_WITH_CODEBOOK list the ones that have the last two functions.
#include "formats/pieces.h"
#include "formats/table.h"

// A format is a constant wherever these are called, so each switch folds away.

INLINE BlockShape shape_of(u32 format) {
#define DENSE_SHAPE(name, size)                                                                                        \
    if (format == FORMAT_##name) shape.bytes = size;
#define BLOCK_SHAPE(name, prefix, its_shape)                                                                           \
    if (format == FORMAT_##name) {                                                                                     \
        const BlockShape row = its_shape;                                                                              \
        return row;                                                                                                    \
    }
    BlockShape shape = {1, 0, 0, 0, 0, 0, 0, 0};
    USED_FORMATS(BLOCK_SHAPE)
    DENSE_FORMATS(DENSE_SHAPE)
    return shape;
}

INLINE bool is_dense(u32 format) { return format <= FORMAT_I64; }

INLINE u32 field_place(u32 format, u32 plane, u32 i) {
#define PLACE_CASE(name, prefix, its_shape)                                                                            \
    if (format == FORMAT_##name) return prefix##_place(plane, i);
    USED_WITH_PLANES(PLACE_CASE)
    return 0;
}

INLINE Scale part_scale(u32 format, GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
#define SCALE_CASE(name, prefix, its_shape)                                                                            \
    if (format == FORMAT_##name) return prefix##_scale(head, tail, quarter, part);
    USED_FORMATS(SCALE_CASE)
    return make_scale(0, 0);
}

// Four weights' fields become their levels, a byte each. With a codebook the fields are the low four nibbles of the
// word; without one they are bytes already.
INLINE u32 levels_of(u32 format, u32 fields) {
#define LOOK_UP_CASE(name, prefix, its_shape)                                                                          \
    if (format == FORMAT_##name) return prefix##_look_up(fields);
    USED_WITH_CODEBOOK(LOOK_UP_CASE)
    return fields;
}
