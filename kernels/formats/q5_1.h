// Q5_1: a half scale and a half addend, 32 consecutive fifth bits, then 32 nibbles.
#include "formats/q4_1.h"

INLINE u32 q5_1_place(u32 plane, u32 i) { return plane == HIGH_PLANE ? 32 + i : place_in_runs(8, 16, 4, i); }

INLINE Scale q5_1_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return q4_1_scale(head, tail, quarter, part);
}
