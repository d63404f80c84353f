// Reads and writes blocks in the layout of model files.
#include "formats/formats.h"

// A launch sets this if it reads its blocks from shared memory, where short loads are cheaper than aligning long ones.
#ifndef STAGED_BLOCKS
#define STAGED_BLOCKS 0
#endif

// One, two or four words, at a multiple of their size within a block. May read three bytes past the last one, which is
// why buffers are padded.
INLINE void load_block_words(u32 format, GLOBAL const u8 *p, u32 count, u32 *words) {
    const u32 bytes = shape_of(format).bytes;
    if (bytes % 16 == 0 && count == 4) {
        const uint4 v = *(GLOBAL const uint4 *)p;
        UNROLLED(i, 4) words[i] = word_of(v, i);
    } else if (bytes % 4 == 0) {
        UNROLLED(i, count) words[i] = load_u32(p + 4 * i);
    } else if (STAGED_BLOCKS && bytes % 2 == 0) {
        UNROLLED(i, count) words[i] = load_u16_pair(p + 4 * i);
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
            fields[i] = decode_levels(format, block, block + shape.head, first / QUARTER_LENGTH,
                                      first % QUARTER_LENGTH / 4 + i);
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

// Four levels as two pairs of halves. A level in the low byte of 0x6400 reads as 1024 + level.
INLINE uint2 levels_to_halves(u32 format, u32 levels, u32 scale_and_addend) {
    const u32 zero = (0x6400 + shape_of(format).zero) * 0x10001u;
    return make_uint2(scale_halves(subtract_halves(pick_bytes(levels, 0x64646464, 0x4140), zero), scale_and_addend),
                      scale_halves(subtract_halves(pick_bytes(levels, 0x64646464, 0x4342), zero), scale_and_addend));
}

INLINE float level_to_float(u32 format, u32 levels, u32 i, Scale s) {
    return fma((float)((i32)(levels >> 8 * i & 255) - (i32)shape_of(format).zero), s.scale, s.addend);
}
