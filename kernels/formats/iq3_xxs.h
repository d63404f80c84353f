// IQ3_XXS: a half factor; 64 byte indices; for each 32 weights, four times seven signs and a 4-bit scale.
#include "formats/grids.h"

GRID_SHAPE(iq3_xxs, 256, 1);

INLINE u32 iq3_xxs_levels(GLOBAL const u8 *block, u32 quarter, u32 n) {
    const u32 signs = load_u16_pair(block + 66 + 8 * quarter + n / 8 * 4) >> n / 2 % 4 * 7;
    return with_seven_signs(GRID_WORD(IQ3_XXS, iq3_xxs, byte_at(block + 2 + 16 * quarter, n), 0), signs, n % 2);
}

INLINE Scale iq3_xxs_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(load_u16(head + 68 + 8 * quarter + part / 2 * 4) >> 12, load_half(head) / 4);
}
