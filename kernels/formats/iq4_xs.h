// IQ4_XS: a half factor; eight 6-bit scales, offset by 32, as top bits and then nibbles; 256 nibbles that index the
// host's codebook.

INLINE u32 iq4_xs_look_up(u32 nibbles) { return look_up_wide_nibbles(CODEBOOK_IN(iq4_xs_table), nibbles); }

INLINE u32 iq4_xs_place(u32 plane, u32 i) { return place_in_runs(8, 16, 4, i); }

INLINE Scale iq4_xs_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    const u32 first = load_u32(head), i = 2 * quarter + part / 2;
    const u32 scale = (load_u32(head + 4) >> 4 * i & 15) | (first >> (16 + 2 * i) & 3) << 4;
    return make_scale(byte_times(scale, 0, low_half(first)) - 32 * low_half(first), 0);
}
