// IQ3_XXS: a half factor; 64 byte indices; for each 32 weights, four times seven signs and a 4-bit scale.
#include "formats/grids.h"

GRID_SHAPE(iq3_xxs, 256, 1);

INLINE u32 iq3_xxs_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 signs = word_in(body + 64 + 8 * quarter, 2, n / 8) >> n / 2 % 4 * 7;
    return with_seven_signs(GRID_WORD(IQ3_XXS, iq3_xxs, byte_in(body + 16 * quarter, 4, n), 0), signs, n % 2);
}

INLINE Scale iq3_xxs_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(word_in(tail + 64 + 8 * quarter, 2, part / 2) >> 28, load_half(head) / 4);
}
