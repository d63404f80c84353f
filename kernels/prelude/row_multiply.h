// The matrix units of Intel and AMD, as one operation: each thread multiplies a row of its own, 16 halves in eight
// words, by a panel that its sub-group shares, and adds to its 16 sums. No thread of the sub-group may stay out.
// A launch sets DPAS (the sub-group width), WMMA or MFMA. With none of them the operation is plain arithmetic.
//
// While they accumulate, sums may be held by another thread, in another order. Only these functions may touch them
// until order_sums has brought them home.
#include "args/panel.h"

#define ROW_UNIT (DPAS || WMMA || MFMA)
#define EIGHT(v) (v)[0], (v)[1], (v)[2], (v)[3], (v)[4], (v)[5], (v)[6], (v)[7]

INLINE LOCAL u8 *panel_at(LOCAL u8 *first, u32 n) { return first + n * PANEL_BYTES(ROW_UNIT); }

// The low half of the word.
INLINE void store_panel_value(LOCAL u8 *panel, u32 column, u32 k, u32 pair) {
    if (ROW_UNIT) ((LOCAL u16 *)panel)[column * PANEL + k] = (u16)pair;
    else ((LOCAL float *)panel)[column * PANEL + k] = low_half(pair);
}

// A column's first or second eight values.
INLINE void store_panel_run(LOCAL u8 *panel, u32 column, u32 second, uint4 halves) {
    if (ROW_UNIT) ((LOCAL uint4 *)panel)[2 * column + second] = halves;
    UNROLLED(i, ROW_UNIT ? 0 : 8)
        store_panel_value(panel, column, 8 * second + i, word_of(halves, i / 2) >> i % 2 * 16);
}

#if DPAS

// The panel is the left operand, eight columns at a time, of which each lane holds a sixteenth or an eighth. Not all of
// Intel's compilers declare these functions.
#if DPAS == 16
typedef short8 Columns;
ushort8 __attribute__((overloadable)) intel_sub_group_block_read_us8(const LOCAL ushort *p);
INLINE Columns load_columns(LOCAL const u8 *p) {
    return as_short8(intel_sub_group_block_read_us8((LOCAL const u16 *)p));
}
#else
typedef int8 Columns;
uint8 __attribute__((overloadable)) intel_sub_group_block_read8(const LOCAL uint *p);
INLINE Columns load_columns(LOCAL const u8 *p) { return as_int8(intel_sub_group_block_read8((LOCAL const u32 *)p)); }
#endif
float8 __attribute__((overloadable)) intel_sub_group_f16_f16_matrix_mad_k16(Columns a, int8 b, float8 sums);

INLINE void multiply_row(float *sums, const u32 *row, LOCAL const u8 *panel) {
    UNROLLED(i, 2) {
        const float8 c = intel_sub_group_f16_f16_matrix_mad_k16(
            load_columns(panel + 256 * i), as_int8((uint8)(EIGHT(row))), (float8)(EIGHT(sums + 8 * i)));
        UNROLLED(j, 8) sums[8 * i + j] = c[j];
    }
}

#elif WMMA

// The instruction takes 16 rows, so each half of the wave has its turn. A lane's eight sums of a turn are for the row
// of lane % 16. RDNA 3 wants both operands in both halves, which get alternate columns. In RDNA 4, each half gives
// eight of the values and gets eight adjacent columns.
#define RDNA4 (AMD >= 0x1200)
INLINE bool in_upper_half(void) { return lane_index() >= 16; }
INLINE u32 from_other_half(u32 v) { return shuffle_word(v, thread_index() ^ 16); }

INLINE void multiply_row(float *sums, const u32 *row, LOCAL const u8 *panel) {
    LOCAL const uint4 *column = (LOCAL const uint4 *)panel + lane_index() % 16 * 2;
    const uint8 whole = (uint8)(EIGHT(row));
#if RDNA4
    const uint4 own = in_upper_half() ? whole.hi : whole.lo;
    uint4 other = in_upper_half() ? whole.lo : whole.hi;
#define MULTIPLY_TURN(b, c)                                                                                            \
    __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(as_half8(column[in_upper_half()]), as_half8(b), c)
#else
    uint8 own = whole, other = whole;
#define MULTIPLY_TURN(b, c)                                                                                            \
    __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(as_half16((uint8)(column[0], column[1])), as_half16(b), c)
#endif
    UNROLLED(i, RDNA4 ? 4 : 8) other[i] = from_other_half(other[i]);
    UNROLLED(turn, 2) {
        const float8 c = MULTIPLY_TURN((in_upper_half() == turn ? own : other), (float8)(EIGHT(sums + 8 * turn)));
        UNROLLED(i, 8) sums[8 * turn + i] = c[i];
    }
}

INLINE void scale_sums(float *sums, u32 count, float factor) {
    const float other = as_float(from_other_half(as_uint(factor)));
    UNROLLED(i, count) sums[i] *= in_upper_half() == i / 8 % 2 ? factor : other;
}

INLINE void order_sums(float *sums) {
    float kept[8], got[8];
    UNROLLED(i, 8) {
        kept[i] = in_upper_half() ? sums[8 + i] : sums[i];
        got[i] = as_float(from_other_half(as_uint(in_upper_half() ? sums[i] : sums[8 + i])));
    }
    UNROLLED(i, PANEL) {
        const u32 upper = RDNA4 ? i / 8 : i % 2, n = RDNA4 ? i % 8 : i / 2;
        sums[i] = in_upper_half() == upper ? kept[n] : got[n];
    }
}

#elif MFMA

// The form with 16 blocks of 4 x 4 x 4, in which each lane is a column of the right operand and of the result. Block
// 4 c + k of the wave holds the panel's columns from 4 c and values from 4 k on, and is broadcast to all.
#define MULTIPLY_BLOCK(c, k)                                                                                           \
    four = __builtin_amdgcn_mfma_f32_4x4x4f16(block, as_half4((uint2)(row[2 * k], row[2 * k + 1])), four, 4,           \
                                              4 * c + k, 0);
#define MULTIPLY_COLUMNS(c)                                                                                            \
    four = (float4)(sums[4 * c], sums[4 * c + 1], sums[4 * c + 2], sums[4 * c + 3]);                                   \
    MULTIPLY_BLOCK(c, 0)                                                                                               \
    MULTIPLY_BLOCK(c, 1) MULTIPLY_BLOCK(c, 2) MULTIPLY_BLOCK(c, 3) UNROLLED(i, 4) sums[4 * c + i] = four[i];

INLINE void multiply_row(float *sums, const u32 *row, LOCAL const u8 *panel) {
    const u32 lane = thread_index() % 64, column = lane / 16 * 4 + lane % 4;
    const half4 block = as_half4(((LOCAL const uint2 *)panel)[4 * column + lane / 4 % 4]);
    float4 four;
    MULTIPLY_COLUMNS(0) MULTIPLY_COLUMNS(1) MULTIPLY_COLUMNS(2) MULTIPLY_COLUMNS(3)
}

#else

INLINE void multiply_row(float *sums, const u32 *row, LOCAL const u8 *panel) {
    UNROLLED(k, 4) {
        const u32 low = row[2 * k], high = row[2 * k + 1];
        const float4 w = make_float4(low_half(low), high_half(low), low_half(high), high_half(high));
        UNROLLED(c, PANEL) {
            const float4 x = ((LOCAL const float4 *)panel)[4 * c + k];
            sums[c] = fma(w.w, x.w, fma(w.z, x.z, fma(w.y, x.y, fma(w.x, x.x, sums[c]))));
        }
    }
}

#endif

#if !WMMA
// Those of any number of panels.
INLINE void scale_sums(float *sums, u32 count, float factor) {
    if (factor != 1)
        UNROLLED(i, count) sums[i] *= factor;
}

// Those of one panel.
INLINE void order_sums(float *sums) {}
#endif
