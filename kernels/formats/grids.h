// What the grid formats share. An index picks the levels of four or eight weights, a word or two, from the host's
// table.
#pragma once

// Byte n from an even address. Neighbours share a load.
INLINE u32 byte_at(GLOBAL const u8 *p, u32 n) { return load_u16(p + n / 2 * 2) >> n % 2 * 8 & 255; }

// Mirrors four levels about their zero, 64, where the low four bits say so.
INLINE u32 with_signs(u32 levels, u32 signs) {
    const u32 ones = bits_to_bytes(signs & 15);
    return (levels ^ ones * 127) + ones;
}

// The same for the first or the second four of eight weights that store seven signs. An even number are negative.
INLINE u32 with_seven_signs(u32 levels, u32 signs, u32 second) {
    return with_signs(levels, ((signs & 127) | popcount(signs & 127) << 7) >> 4 * second);
}

// The levels of a 1-bit grid count eighths, and the host's table has them an eighth above the grid's points.
INLINE u32 with_shift(u32 levels, bool below) { return levels - (below ? 0x02020202u : 0); }

// Small scales stand for odd multiples of the block's factor.
INLINE Scale odd_scale(u32 field, float factor) { return make_scale((float)(2 * field + 1) * factor, 0); }
