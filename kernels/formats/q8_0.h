// Q8_0: a half scale, then 32 signed bytes.
#include "formats/q4_0.h"

INLINE u32 q8_0_place(u32 plane, u32 i) { return (2 + i) * 8; }

INLINE Scale q8_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return q4_0_scale(head, tail, quarter, part);
}
