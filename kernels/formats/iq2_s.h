// IQ2_S: a half factor; the low bytes of 32 indices; 256 signs; the indices' top two bits; a 4-bit scale for each part.
#include "formats/grids.h"

GRID_SHAPE(iq2_s, 1024, 2);

INLINE u32 iq2_s_levels(GLOBAL const u8 *block, u32 quarter, u32 n) {
    const u32 top = load_u16(block + 66 + 2 * quarter) >> n / 2 * 2 & 3;
    const u32 index = byte_at(block + 2 + 8 * quarter, n / 2) | top << 8;
    return with_signs(GRID_WORD(IQ2_S, iq2_s, index, n % 2), byte_at(block + 34 + 8 * quarter, n / 2), n % 2);
}

INLINE Scale iq2_s_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(load_u16(head + 74 + 2 * quarter) >> 4 * part & 15, load_half(head) / 8);
}
