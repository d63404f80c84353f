// NVFP4: an unsigned E4M3 scale for each part, then 64 nibbles that are E2M1 floats.
#include "formats/mxfp4.h"

INLINE u32 nvfp4_look_up(u32 nibbles) { return mxfp4_look_up(nibbles); }

INLINE u32 nvfp4_place(u32 plane, u32 i) { return place_in_runs(4, 8, 4, i); }

// Read as the top of a half, the scale is 256 times too small, and the levels are doubled. Its NaN counts as zero.
INLINE Scale nvfp4_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    const u32 byte = load_u32(head) >> 8 * part & 255;
    return make_scale(byte == 127 ? 0 : low_half((byte & 127) << 7) * 128, 0);
}
