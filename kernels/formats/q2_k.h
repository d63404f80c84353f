// Q2_K: a byte for each part, with its 4-bit scale below its 4-bit minimum; 256 2-bit fields; a half factor for each
// kind.

INLINE u32 q2_k_place(u32 plane, u32 i) { return place_in_runs(16, 32, 2, i); }

INLINE Scale q2_k_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    const u32 four = load_u32(head + 4 * quarter), factors = load_u32(tail);
    return make_scale(byte_times(four & 0x0f0f0f0f, part, low_half(factors)),
                      byte_times(four >> 4 & 0x0f0f0f0f, part, -high_half(factors)));
}
