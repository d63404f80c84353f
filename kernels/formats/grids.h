// What the grid formats share. An index picks an entry of the host's table: a word or two, for four or eight weights.
#pragma once
#include "formats/table.h"

#define GRID_SHAPE(prefix, entries, words) enum { prefix##_entries = (entries), prefix##_entry_words = (words) }

// Word i of an entry.
#if GRID_BYTES
#include "formats/staged_grids.h"
#else
#define GRID_WORD(name, prefix, index, i) prefix##_table[prefix##_entry_words * (index) + (i)]
#endif

// A factor that brings the first or the second four bits of a byte to the tops of a word's bytes. Seven bits fit.
INLINE u32 sign_spreader(u32 second) { return 0x10204080u >> 4 * second; }

// For the levels of the first or the second four of eight weights. Their zero is 64.
INLINE u32 with_signs(u32 levels, u32 signs, u32 second) {
    return mirror_bytes(levels, (signs & 15 << 4 * second) * sign_spreader(second));
}

// The same for eight weights that store seven signs. An even number are negative.
INLINE u32 with_seven_signs(u32 levels, u32 signs, u32 second) {
    return mirror_bytes(levels,
                        (signs & 127) * sign_spreader(second) + (second ? (u32)popcount(signs & 127) << 31 : 0));
}

// The levels of a 1-bit grid count eighths, and lie an eighth above or below its three points. A byte of an entry has
// the point of a weight of the first four in bits 3 and 4, and one of the second four in bits 0 and 1.
INLINE u32 with_shift(u32 entry, u32 second, bool below) {
    return (entry << 3 * second & 0x18181818) | (below ? 0 : 0x02020202u);
}

// Small scales stand for odd multiples of the block's factor.
INLINE Scale odd_scale(u32 field, float factor) { return make_scale((float)(2 * field + 1) * factor, 0); }
