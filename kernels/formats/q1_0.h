// Q1_0: a half magnitude, then 128 consecutive bits, which are set for positive weights.

INLINE u32 q1_0_place(u32 plane, u32 i) { return 16 + i; }

INLINE Scale q1_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(2 * load_half(head), -load_half(head));
}
