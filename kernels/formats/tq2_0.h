// TQ2_0: 256 2-bit fields, then a half scale.

INLINE u32 tq2_0_place(u32 plane, u32 i) { return place_in_runs(0, 32, 2, i); }

INLINE Scale tq2_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(load_half(tail), 0);
}
