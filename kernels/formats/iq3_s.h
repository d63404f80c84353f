// IQ3_S: a half factor; the low bytes of 64 indices; their ninth bits; 256 signs; a 4-bit scale for each 32 weights.
#include "formats/grids.h"

GRID_SHAPE(iq3_s, 512, 1);

INLINE u32 iq3_s_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 ninth_bits = bits_to_bytes(load_u16(body + 64 + 2 * quarter) >> n / 4 * 4 & 15);
    const u32 index = pick_bytes(load_u16(body + 16 * quarter + n / 2 * 2), ninth_bits, 0x2240 + n % 4 * 16 + n % 2);
    const u32 signs = word_in(body + 72 + 8 * quarter + n / 8 * 4, 1, 0) >> n / 2 % 4 * 8;
    return with_signs(GRID_WORD(IQ3_S, iq3_s, index, 0), signs, n % 2);
}

INLINE Scale iq3_s_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return odd_scale(tail[104 + quarter] >> part / 2 * 4 & 15, load_half(head));
}
