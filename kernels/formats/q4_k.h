// Q4_K: half factors for the scales and the minimums; eight 6-bit values of each, one for 32 weights; 256 nibbles.
#pragma once

INLINE u32 q4_k_place(u32 plane, u32 i) { return place_in_runs(16, 32, 4, i); }

// The first four scales and minimums have a byte each. The last four take a nibble, and the spare bits of those bytes.
INLINE Scale q4_k_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    const uint4 h = *(GLOBAL const uint4 *)head;
    const u32 scales = quarter < 2 ? h.y & 0x3f3f3f3f : (h.w & 0x0f0f0f0f) | (h.y >> 2 & 0x30303030);
    const u32 minimums = quarter < 2 ? h.z & 0x3f3f3f3f : (h.w >> 4 & 0x0f0f0f0f) | (h.z >> 2 & 0x30303030);
    const u32 i = quarter % 2 * 2 + part / 2;
    return make_scale(byte_times(scales, i, low_half(h.x)), byte_times(minimums, i, -high_half(h.x)));
}
