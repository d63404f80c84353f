// Q6_K: 256 nibbles; 256 2-bit fields above them; a signed byte scale for each part; a half factor.

INLINE u32 q6_k_place(u32 plane, u32 i) {
    return plane == HIGH_PLANE ? place_in_runs(128, 32, 2, i) : place_in_runs(0, 64, 4, i);
}

INLINE Scale q6_k_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(load_half(tail + 16) * (float)((GLOBAL const i8 *)tail)[4 * quarter + part], 0);
}
