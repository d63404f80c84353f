// Reads and writes blocks in the layout of model files.
#include "formats/formats.h"

// One, two or four words, at a multiple of their size within a block. May read three bytes past the last one, which is
// why buffers are padded.
INLINE void load_block_words(u32 format, GLOBAL const u8 *p, u32 count, u32 *words) {
    const u32 bytes = shape_of(format).bytes;
    if (bytes % 16 == 0 && count == 4) {
        const uint4 v = *(GLOBAL const uint4 *)p;
        UNROLLED(i, 4) words[i] = word_of(v, i);
    } else if (bytes % 4 == 0) {
        UNROLLED(i, count) words[i] = load_u32(p + 4 * i);
    } else {
        const u32 skew = (u32)(size_t)p % 4;
        u32 aligned[5];
        UNROLLED(i, count + 1) aligned[i] = load_u32(p - skew + 4 * i);
        UNROLLED(i, count) words[i] = pick_bytes(aligned[i], aligned[i + 1], 0x3210 + 0x1111 * skew);
    }
}

INLINE u32 byte_mask(u32 bits) { return ((1u << bits) - 1) * 0x01010101u; }

INLINE void load_plane(u32 format, GLOBAL const u8 *block, u32 plane, u32 bits, u32 first, u32 count, u32 *words) {
    const u32 place = field_place(format, plane, first);
    const u32 start = field_place(format, plane, 0), step = field_place(format, plane, 1) - start;
    if (step == 1) {
        const u32 run = load_u16(block + place / 16 * 2) >> place % 16;
        UNROLLED(i, count) words[i] = bits_to_bytes(run >> 4 * i & 15);
    } else if (step == 2) {
        UNROLLED(i, count) {
            const u32 twice = block[place / 8 + i] * 0x1001u;
            words[i] = (twice | twice << 6) & byte_mask(2);
        }
    } else if (count == 4 && field_place(format, plane, 8) - start == bits) { // the second eight lie above the first
        load_block_words(format, block + place / 8, 2, words);
        UNROLLED(i, 2) words[i + 2] = words[i] >> bits & byte_mask(bits), words[i] &= byte_mask(bits);
    } else {
        load_block_words(format, block + place / 8, count, words);
        UNROLLED(i, count) words[i] = words[i] >> place % 8 & byte_mask(bits);
    }
}

// The fields of 4 * count weights from `first` on, in the form that levels_of takes. 8-bit fields are stored signed.
INLINE void load_block_fields(u32 format, GLOBAL const u8 *block, u32 first, u32 count, u32 *fields) {
    const BlockShape shape = shape_of(format);
    if (!has_planes(format)) {
        UNROLLED(i, count)
            fields[i] = decode_levels(format, block, first / QUARTER_LENGTH, first % QUARTER_LENGTH / 4 + i);
        return;
    }
    u32 high[4] = {0, 0, 0, 0};
    load_plane(format, block, LOW_PLANE, shape.low_bits, first, count, fields);
    if (shape.high_bits) load_plane(format, block, HIGH_PLANE, shape.high_bits, first, count, high);
    UNROLLED(i, count) {
        fields[i] |= high[i] << shape.low_bits;
        if (shape.low_bits == 8) fields[i] ^= 0x80808080u;
        if (shape.codebook) fields[i] = pick_bytes(fields[i] | fields[i] >> 4, 0, 0x4420);
    }
}

INLINE Scale block_scale(u32 format, GLOBAL const u8 *block, u32 quarter, u32 part) {
    return part_scale(format, block, block + shape_of(format).bytes - shape_of(format).tail, quarter, part);
}

// The block's planes must have been cleared.
INLINE void store_block_field(u32 format, GLOBAL u8 *block, u32 i, u32 field) {
    const BlockShape shape = shape_of(format);
    const u32 low = field_place(format, LOW_PLANE, i), high = field_place(format, HIGH_PLANE, i);
    if (shape.low_bits == 8) field ^= 0x80;
    block[low / 8] |= (u8)((field & ((1u << shape.low_bits) - 1)) << low % 8);
    if (shape.high_bits) block[high / 8] |= (u8)(field >> shape.low_bits << high % 8);
}

INLINE float codebook_value(u32 format, u32 field) {
    return (float)((i32)(levels_of(format, field) & 255) - (i32)shape_of(format).zero);
}

// For an ascending codebook, whose first value the peak takes. Once the fields are chosen, the scale is fitted to them
// by least squares, in which each value counts by its square.
INLINE void quantize_to_codebook(u32 format, GLOBAL u8 *block, const float *v, float peak) {
    const float inverse = peak == 0 ? 0 : 1 / (peak / codebook_value(format, 0));
    float along = 0, norm = 0;
    UNROLLED(i, shape_of(format).bytes) block[i] = 0;
    UNROLLED(i, 32) {
        u32 field = 0;
        UNROLLED(k, 15) field += v[i] * inverse >= (codebook_value(format, k) + codebook_value(format, k + 1)) / 2;
        store_block_field(format, block, i, field);
        const float value = codebook_value(format, field), weighted = v[i] * v[i] * value;
        along += weighted * v[i], norm += weighted * value;
    }
    *(GLOBAL u16 *)block = (u16)to_halves(norm > 0 ? along / norm : 0, 0);
}

// Rounds 32 values as ggml's CPU backend does, for the formats that caches use.
INLINE void quantize_block(u32 format, GLOBAL u8 *block, const float *v) {
    const BlockShape shape = shape_of(format);
    const u32 top_level = (1u << (shape.low_bits + shape.high_bits)) - 1;
    float least = v[0], most = v[0], peak = 0;
    UNROLLED(i, 32) {
        least = fmin(least, v[i]), most = fmax(most, v[i]);
        peak = fabs(v[i]) > fabs(peak) ? v[i] : peak;
    }
    if (shape.codebook) {
        quantize_to_codebook(format, block, v, peak);
        return;
    }
    const float addend = shape.zero ? 0 : least;
    const float scale = shape.low_bits == 8 ? fabs(peak) / 127
                        : shape.zero        ? peak / -(float)shape.zero
                                            : (most - least) / top_level;
    const float inverse = scale == 0 ? 0 : shape.low_bits == 8 ? 127 / fabs(peak) : 1 / scale;

    const u32 head = to_halves(scale, addend);
    UNROLLED(i, shape.bytes) block[i] = i < shape.head ? (u8)(head >> 8 * (i % 4)) : 0;
    UNROLLED(i, 32) {
        const float steps = (v[i] - addend) * inverse;
        const i32 level = shape.low_bits == 8 ? (i32)rint(steps) + 128 : (i32)(steps + (shape.zero + 0.5f));
        store_block_field(format, block, i, min((u32)level, top_level));
    }
}

// Four levels as two pairs of halves. A level in the low byte of 0x6400 reads as 1024 + level.
INLINE uint2 levels_to_halves(u32 format, u32 levels, u32 scale_and_addend) {
    const u32 zero = (0x6400 + shape_of(format).zero) * 0x10001u;
    return make_uint2(scale_halves(subtract_halves(pick_bytes(levels, 0x64646464, 0x4140), zero), scale_and_addend),
                      scale_halves(subtract_halves(pick_bytes(levels, 0x64646464, 0x4342), zero), scale_and_addend));
}

INLINE float level_to_float(u32 format, u32 levels, u32 i, Scale s) {
    return fma((float)((i32)(levels >> 8 * i & 255) - (i32)shape_of(format).zero), s.scale, s.addend);
}
