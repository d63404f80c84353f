// IQ3_S: a half factor; the low bytes of 64 indices; their ninth bits; 256 signs; a 4-bit scale for each 32 weights.
#include "formats/grids.h"

INLINE u32 iq3_s_levels(GLOBAL const u8 *block, u32 quarter, u32 n) {
    const u32 index = byte_at(block + 2 + 16 * quarter, n) | (load_u16(block + 66 + 2 * quarter) >> n & 1) << 8;
    return with_signs(iq3_s_table[index], load_u16(block + 74 + 8 * quarter + n / 4 * 2) >> n % 4 * 4);
}

INLINE Scale iq3_s_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(head[106 + quarter] >> part / 2 * 4 & 15, load_half(head));
}
