// IQ4_NL: the layout of Q4_0, with nibbles that index the host's codebook.
#include "formats/q4_0.h"

INLINE u32 iq4_nl_look_up(u32 nibbles) { return look_up_wide_nibbles(CODEBOOK_IN(iq4_nl_table), nibbles); }

INLINE u32 iq4_nl_place(u32 plane, u32 i) { return q4_0_place(plane, i); }

INLINE Scale iq4_nl_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return q4_0_scale(head, tail, quarter, part);
}
