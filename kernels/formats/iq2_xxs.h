// IQ2_XXS: a half factor; for each 32 weights, four byte indices, then four times seven signs and a 4-bit scale.
#include "formats/grids.h"

GRID_SHAPE(iq2_xxs, 256, 2);

INLINE u32 iq2_xxs_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    GLOBAL const u8 *run = body + 16 * quarter;
    const u32 eight = n / 2 % 4;
    return with_seven_signs(GRID_WORD(IQ2_XXS, iq2_xxs, byte_in(run, 4, n / 8 * 8 + eight), n % 2),
                            word_in(run, 4, n / 8 * 2 + 1) >> 7 * eight, n % 2);
}

INLINE Scale iq2_xxs_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(word_in(tail + 16 * quarter, 4, part / 2 * 2 + 1) >> 28, load_half(head) / 8);
}
