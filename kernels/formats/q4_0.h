// Q4_0: a half scale, then 32 nibbles.
#pragma once

INLINE u32 q4_0_place(u32 plane, u32 i) { return place_in_runs(2, 16, 4, i); }

INLINE Scale q4_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(load_half(head), 0);
}
