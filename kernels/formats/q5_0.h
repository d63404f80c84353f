// Q5_0: a half scale, 32 consecutive fifth bits, then 32 nibbles.
#include "formats/q4_0.h"

INLINE u32 q5_0_place(u32 plane, u32 i) { return plane == HIGH_PLANE ? 16 + i : place_in_runs(6, 16, 4, i); }

INLINE Scale q5_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return q4_0_scale(head, tail, quarter, part);
}
