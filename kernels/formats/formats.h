// Joins the format headers to the table. Each header defines two functions:
//   PREFIX_place(plane, i)                   the bit of the block at which weight i's field in that plane starts
//   PREFIX_scale(head, tail, quarter, part)  the scale and addend of the 16 weights from 64 quarter + 16 part on
// Sixteen such weights have their fields at the same bits of consecutive bytes, or else in consecutive bits.
#include "formats/table.h"

enum { LOW_PLANE, HIGH_PLANE };

typedef struct {
    float scale, addend;
} Scale;

INLINE Scale make_scale(float scale, float addend) {
    const Scale s = {scale, addend};
    return s;
}

INLINE u32 load_u16(GLOBAL const u8 *p) { return *(GLOBAL const u16 *)p; }
INLINE u32 load_u32(GLOBAL const u8 *p) { return *(GLOBAL const u32 *)p; }
INLINE float load_half(GLOBAL const u8 *p) { return low_half(load_u16(p)); }

// Byte i of a word, times a factor that came from a half. Exact, and quicker than a conversion.
INLINE float byte_times(u32 bytes, u32 i, float factor) {
    return fma(as_float(pick_bytes(bytes, 0x4b000000, 0x7440 + i)), factor, -8388608.0f * factor);
}

// The commonest planes: runs of `run` bytes hold `run` weights in their lowest fields, the next `run` above, and so on.
INLINE u32 place_in_runs(u32 first_byte, u32 run, u32 bits, u32 i) {
    const u32 fields = 8 / bits;
    return (first_byte + i / (run * fields) * run + i % run) * 8 + i / run % fields * bits;
}

#include "formats/q4_0.h"
#include "formats/q4_1.h"
#include "formats/q5_0.h"
#include "formats/q5_1.h"
#include "formats/q8_0.h"
#include "formats/q2_k.h"
#include "formats/q3_k.h"
#include "formats/q4_k.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/mxfp4.h"

// A format is a constant wherever these are called, so each switch folds away.

INLINE BlockShape shape_of(u32 format) {
#define DENSE_SHAPE(name, size)                                                                                        \
    if (format == FORMAT_##name) shape.bytes = size;
#define BLOCK_SHAPE(name, prefix, its_shape)                                                                           \
    if (format == FORMAT_##name) {                                                                                     \
        const BlockShape row = its_shape;                                                                              \
        return row;                                                                                                    \
    }
    BlockShape shape = {1, 0, 0, 0, 0, 0, 0, NO_CODEBOOK};
    BLOCK_FORMATS(BLOCK_SHAPE)
    DENSE_FORMATS(DENSE_SHAPE)
    return shape;
}

INLINE bool is_dense(u32 format) { return format <= FORMAT_I64; }

INLINE u32 field_place(u32 format, u32 plane, u32 i) {
#define PLACE_CASE(name, prefix, its_shape)                                                                            \
    if (format == FORMAT_##name) return prefix##_place(plane, i);
    BLOCK_FORMATS(PLACE_CASE)
    return 0;
}

INLINE Scale part_scale(u32 format, GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
#define SCALE_CASE(name, prefix, its_shape)                                                                            \
    if (format == FORMAT_##name) return prefix##_scale(head, tail, quarter, part);
    BLOCK_FORMATS(SCALE_CASE)
    return make_scale(0, 0);
}

// Four weights' fields become their levels, a byte each. With a codebook the fields are the low four nibbles of the
// word; without one they are bytes already.
INLINE u32 levels_of(u32 format, u32 fields) {
    return shape_of(format).codebook == NO_CODEBOOK ? fields : look_up_nibbles(mxfp4_codebook(), fields);
}
