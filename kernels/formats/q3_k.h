// Q3_K: 256 third bits; 256 2-bit fields; sixteen 6-bit scales, offset by 32, as nibbles and then top bits; a half
// factor.

INLINE u32 q3_k_place(u32 plane, u32 i) {
    return plane == HIGH_PLANE ? place_in_runs(0, 32, 1, i) : place_in_runs(32, 32, 2, i);
}

INLINE Scale q3_k_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    const u32 nibbles = load_u16(tail + quarter % 2 * 4 + part / 2 * 2) >> quarter / 2 * 4 & 0x0f0f;
    const u32 tops = load_u16(tail + 8 + part / 2 * 2) >> quarter * 2 & 0x0303;
    const float factor = load_half(tail + 12);
    return make_scale(byte_times(nibbles | tops << 4, part % 2, factor) - 32 * factor, 0);
}
