// Q2_0: a half scale, then 64 consecutive 2-bit fields.

INLINE u32 q2_0_place(u32 plane, u32 i) { return 16 + 2 * i; }

INLINE Scale q2_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(load_half(head), 0);
}
