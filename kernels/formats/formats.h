// Joins the format headers to the table. Each header defines those of these functions that its row calls for:
//   PREFIX_scale(head, tail, quarter, part)  the scale and addend of the 16 weights from 64 quarter + 16 part on
//   PREFIX_place(plane, i)                   the bit of the block at which weight i's field in that plane starts
//   PREFIX_look_up(nibbles)                  the levels that its codebook has for the low four nibbles
//   PREFIX_levels(body, quarter, n)          without planes, the levels of the four weights from 64 quarter + 4 n on
// Eight weights have their fields at the same bits of consecutive bytes, or else in consecutive bits. Only a block of
// 256 weights may rely on `quarter`.
//
// The compiler is given only the headers of the formats that a variant uses, each after its PREFIX_table if the host
// has one for it. USED_FORMATS holds their rows, and the other USED lists say which have the last three functions, or a
// grid.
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
INLINE bool has_planes(u32 format) { return shape_of(format).low_bits; }

// No level is further from the zero. Unless its fields are the levels, a format has them evenly about it.
INLINE u32 level_reach(u32 format) {
    const BlockShape shape = shape_of(format);
    const u32 levels = 1u << (shape.low_bits + shape.high_bits);
    return shape.codebook || !has_planes(format) ? shape.zero : max(shape.zero, levels - shape.zero);
}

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

INLINE u32 decode_levels(u32 format, GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 n) {
    GLOBAL const u8 *body = shape_of(format).tail > shape_of(format).head ? tail : head;
#define LEVELS_CASE(name, prefix, its_shape)                                                                           \
    if (format == FORMAT_##name) return prefix##_levels(body, quarter, n);
    USED_WITHOUT_PLANES(LEVELS_CASE)
    return 0;
}

// Four weights' fields become their levels, a byte each. With a codebook the fields are the low four nibbles of the
// word; without one they are bytes already.
INLINE u32 levels_of(u32 format, u32 fields) {
#define LOOK_UP_CASE(name, prefix, its_shape)                                                                          \
    if (format == FORMAT_##name) return prefix##_look_up(fields);
    USED_WITH_CODEBOOK(LOOK_UP_CASE)
    return fields;
}
