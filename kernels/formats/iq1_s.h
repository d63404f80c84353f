// IQ1_S: a half factor; the low bytes of 32 indices; for each 32 weights, the top three bits of four indices, a 3-bit
// scale and the direction of their shift.
#include "formats/grids.h"

GRID_SHAPE(iq1_s, 2048, 1);

INLINE u32 iq1_s_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 rest = word_in(body + 32 + 4 * quarter, 1, 0) >> n / 8 * 16;
    const u32 index = byte_in(body + 8 * quarter, 2, n / 2) | (rest >> n / 2 % 4 * 3 & 7) << 8;
    return with_shift(GRID_WORD(IQ1_S, iq1_s, index, 0), n % 2, rest & 0x8000);
}

INLINE Scale iq1_s_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(word_in(tail + 32 + 4 * quarter, 1, 0) >> (part / 2 * 16 + 12) & 7, load_half(head) / 8);
}
