// MXFP4: a power-of-two scale in one byte, then 32 nibbles that are E2M1 floats.
#pragma once

// Twice each E2M1 value, plus 12.
INLINE u32 mxfp4_look_up(u32 nibbles) {
    return look_up_nibbles(make_uint4(0x0f0e0d0cu, 0x18141210u, 0x090a0b0cu, 0x00040608u), nibbles);
}

INLINE u32 mxfp4_place(u32 plane, u32 i) { return place_in_runs(1, 16, 4, i); }

// 2^(byte - 128), of which the lowest two are subnormal.
INLINE Scale mxfp4_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    const u32 exponent = *head;
    return make_scale(as_float(exponent < 2 ? 0x00200000u << exponent : (exponent - 1) << 23), 0);
}
