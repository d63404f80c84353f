// IQ1_S: a half factor; the low bytes of 32 indices; for each 32 weights, the top three bits of four indices, a 3-bit
// scale and the direction of their shift.
#include "formats/grids.h"

GRID_SHAPE(iq1_s, 2048, 1);

INLINE u32 iq1_s_levels(GLOBAL const u8 *block, u32 quarter, u32 n) {
    const u32 rest = load_u16(block + 34 + 4 * quarter + n / 8 * 2);
    const u32 index = byte_at(block + 2 + 8 * quarter, n / 2) | (rest >> n / 2 % 4 * 3 & 7) << 8;
    return with_shift(GRID_WORD(IQ1_S, iq1_s, index, 0), n % 2, rest >> 15);
}

INLINE Scale iq1_s_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(load_u16(head + 34 + 4 * quarter + part / 2 * 2) >> 12 & 7, load_half(head) / 8);
}
