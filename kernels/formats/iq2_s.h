// IQ2_S: a half factor; the low bytes of 32 indices; 256 signs; the indices' top two bits; a 4-bit scale for each part.
#include "formats/grids.h"

GRID_SHAPE(iq2_s, 1024, 2);

INLINE u32 iq2_s_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 top = load_u16(body + 64 + 2 * quarter) >> n / 2 * 2 & 3;
    const u32 index = byte_in(body + 8 * quarter, 2, n / 2) | top << 8;
    const u32 signs = word_in(body + 32 + 8 * quarter, 2, n / 8) >> n / 2 % 4 * 8;
    return with_signs(GRID_WORD(IQ2_S, iq2_s, index, n % 2), signs, n % 2);
}

INLINE Scale iq2_s_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(load_u16(tail + 72 + 2 * quarter) >> 4 * part & 15, load_half(head) / 8);
}
