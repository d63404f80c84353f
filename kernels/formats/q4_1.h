// Q4_1: a half scale and a half addend, then 32 nibbles.
#pragma once

INLINE u32 q4_1_place(u32 plane, u32 i) { return place_in_runs(4, 16, 4, i); }

INLINE Scale q4_1_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(low_half(load_u32(head)), high_half(load_u32(head)));
}
