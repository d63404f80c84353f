// IQ1_M: the low bytes of 32 indices; for each, its top three bits and the direction of its shift; for each quarter,
// four 3-bit scales and one nibble of a half factor.
#include "formats/grids.h"

GRID_SHAPE(iq1_m, 2048, 1);

INLINE u32 iq1_m_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 rest = load_u32(body + 32 + 4 * quarter) >> n / 2 * 4;
    const u32 index = byte_in(body + 8 * quarter, 2, n / 2) | (rest & 7) << 8;
    return with_shift(GRID_WORD(IQ1_M, iq1_m, index, 0), n % 2, rest & 8);
}

INLINE Scale iq1_m_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    u32 factor = 0;
    UNROLLED(i, 4) factor |= load_u16(head + 48 + 2 * i) >> 12 << 4 * i;
    return odd_scale(load_u16(head + 48 + 2 * quarter) >> 3 * part & 7, low_half(factor) / 8);
}
