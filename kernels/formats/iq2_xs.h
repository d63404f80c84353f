// IQ2_XS: a half factor; for each eight weights, a 9-bit index below seven signs; a 4-bit scale for each part.
#include "formats/grids.h"

GRID_SHAPE(iq2_xs, 512, 2);

INLINE u32 iq2_xs_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 code = word_in(body + 16 * quarter + n / 8 * 8, 2, n / 4 % 2) >> n / 2 % 2 * 16;
    return with_seven_signs(GRID_WORD(IQ2_XS, iq2_xs, code & 511, n % 2), code >> 9, n % 2);
}

INLINE Scale iq2_xs_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(load_u16(tail + 64 + 2 * quarter) >> 4 * part & 15, load_half(head) / 8);
}
