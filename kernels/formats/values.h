// Reads and writes the values of a row, in any format.
#include "formats/blocks.h"

// Read as the top of a half, with a bit put in after its sign, the value is 256 times too small. It has no infinity.
INLINE float from_e4m3(u32 byte) {
    return (byte & 127) == 127 ? as_float(0x7fc00000) : 256 * low_half(((byte & 255) + (byte & 128)) << 7);
}

// To the nearest, or the even one of two. What is out of range becomes 448.
INLINE u32 to_e4m3(float v) {
    const float size = fmin(fabs(v), 448.0f);
    const u32 bits = as_uint(size), normal = ((bits + 0x7ffff + (bits >> 20 & 1)) >> 20) - (120 << 3);
    return v != v ? 127 : as_uint(v) >> 31 << 7 | (size < 0x1p-6f ? (u32)rint(size * 512) : normal);
}

INLINE float load_dense(u32 format, GLOBAL const u8 *p) {
    if (format == FORMAT_F8_E4M3) return from_e4m3(*p);
    if (format == FORMAT_F16) return load_half(p);
    if (format == FORMAT_BF16) return as_float(load_u16(p) << 16);
    if (format == FORMAT_I8) return (float)*(GLOBAL const i8 *)p;
    if (format == FORMAT_I16) return (float)(short)load_u16(p);
    if (format == FORMAT_I32) return (float)*(GLOBAL const i32 *)p;
    return *(GLOBAL const float *)p;
}

INLINE u32 to_bfloat(float v) {
    const u32 bits = as_uint(v);
    return v != v ? bits >> 16 | 64 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Two operands of a tile multiply.
INLINE u32 to_operands(float low, float high) {
    return BFLOATS ? to_bfloat(low) | to_bfloat(high) << 16 : to_halves(low, high);
}

INLINE void store_dense(u32 format, GLOBAL u8 *p, float v) {
    if (format == FORMAT_F16) *(GLOBAL u16 *)p = (u16)to_halves(v, 0);
    else if (format == FORMAT_BF16) *(GLOBAL u16 *)p = (u16)to_bfloat(v);
    else if (format == FORMAT_F8_E4M3) *p = (u8)to_e4m3(v);
    else if (format == FORMAT_I8) *(GLOBAL i8 *)p = (i8)v;
    else if (format == FORMAT_I16) *(GLOBAL short *)p = (short)v;
    else if (format == FORMAT_I32) *(GLOBAL i32 *)p = (i32)v;
    else *(GLOBAL float *)p = v;
}

INLINE i64 load_index(u32 format, GLOBAL const u8 *p) {
    return format == FORMAT_I64 ? *(GLOBAL const i64 *)p : *(GLOBAL const i32 *)p;
}

INLINE GLOBAL const u8 *block_holding(u32 format, GLOBAL const u8 *row, u32 i) {
    return row + (u64)(i / shape_of(format).weights) * shape_of(format).bytes;
}

// Four or eight values from a multiple of that count on. A dense row must be aligned to 16 bytes.
INLINE void load_run(u32 format, GLOBAL const u8 *row, u32 first, u32 count, float *v) {
    GLOBAL const u8 *p = block_holding(format, row, first);
    if (format == FORMAT_F32) {
        UNROLLED(i, count / 4) {
            const float4 four = ((GLOBAL const float4 *)p)[i];
            UNROLLED(j, 4) v[4 * i + j] = float_of(four, j);
        }
    } else if (format == FORMAT_F8_E4M3) {
        UNROLLED(i, count) v[i] = from_e4m3(load_u32(p + i / 4 * 4) >> i % 4 * 8);
    } else if (is_dense(format)) {
        uint4 pairs = make_uint4(0u, 0u, 0u, 0u);
        if (count == 8) {
            pairs = *(GLOBAL const uint4 *)p;
        } else {
            const uint2 two = *(GLOBAL const uint2 *)p;
            pairs.x = two.x, pairs.y = two.y;
        }
        UNROLLED(i, count / 2) {
            const u32 pair = word_of(pairs, i);
            v[2 * i] = format == FORMAT_F16 ? low_half(pair) : as_float(pair << 16);
            v[2 * i + 1] = format == FORMAT_F16 ? high_half(pair) : as_float(pair & 0xffff0000u);
        }
    } else {
        const u32 within = first % shape_of(format).weights;
        const Scale scale = block_scale(format, p, within / QUARTER_LENGTH, within / 16 % 4);
        u32 fields[2];
        load_block_fields(format, p, within, count / 4, fields);
        UNROLLED(i, count) v[i] = level_to_float(format, levels_of(format, fields[i / 4]), i % 4, scale);
    }
}

INLINE float load_value(u32 format, GLOBAL const u8 *row, u32 i) {
    if (is_dense(format)) return load_dense(format, block_holding(format, row, i));
    float v[4];
    load_run(format, row, i - i % 4, 4, v);
    return i % 4 == 0 ? v[0] : i % 4 == 1 ? v[1] : i % 4 == 2 ? v[2] : v[3];
}

// As load_run, with zeros past the row's end. An aligned row has a length that is a multiple of eight.
INLINE void load_padded_run(u32 format, bool aligned, GLOBAL const u8 *row, u32 first, u32 length, u32 count,
                            float *v) {
    UNROLLED(i, count) v[i] = 0;
    if (aligned) {
        if (first < length) load_run(format, row, first, count, v);
    } else {
        UNROLLED(i, count) {
            if (first + i < length) v[i] = load_value(format, row, first + i);
        }
    }
}

// Eight values of a block row as halves, or of a 16-bit row as they are.
INLINE uint4 load_halves(u32 format, GLOBAL const u8 *row, u32 first) {
    GLOBAL const u8 *p = block_holding(format, row, first);
    if (is_dense(format)) return *(GLOBAL const uint4 *)p;
    const u32 within = first % shape_of(format).weights;
    const Scale s = block_scale(format, p, within / QUARTER_LENGTH, within / 16 % 4);
    u32 fields[2];
    load_block_fields(format, p, within, 2, fields);
    const uint2 low = levels_to_halves(format, levels_of(format, fields[0]), to_halves(s.scale, s.addend));
    const uint2 high = levels_to_halves(format, levels_of(format, fields[1]), to_halves(s.scale, s.addend));
    return make_uint4(low.x, low.y, high.x, high.y);
}
