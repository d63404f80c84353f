// Q5_K: the head of Q4_K; 256 fifth bits; 256 nibbles.
#include "formats/q4_k.h"

INLINE u32 q5_k_place(u32 plane, u32 i) {
    return plane == HIGH_PLANE ? place_in_runs(16, 32, 1, i) : place_in_runs(48, 32, 4, i);
}

INLINE Scale q5_k_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return q4_k_scale(head, tail, quarter, part);
}
