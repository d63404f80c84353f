// IQ2_XXS: a half factor; for each 32 weights, four byte indices, then four times seven signs and a 4-bit scale.
#include "formats/grids.h"

GRID_SHAPE(iq2_xxs, 256, 2);

INLINE u32 iq2_xxs_levels(GLOBAL const u8 *block, u32 quarter, u32 n) {
    GLOBAL const u8 *group = block + 2 + 16 * quarter + n / 8 * 8;
    const u32 eight = n / 2 % 4;
    return with_seven_signs(GRID_WORD(IQ2_XXS, iq2_xxs, byte_at(group, eight), n % 2),
                            load_u16_pair(group + 4) >> 7 * eight, n % 2);
}

INLINE Scale iq2_xxs_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(load_u16(head + 8 + 16 * quarter + part / 2 * 8) >> 12, load_half(head) / 8);
}
