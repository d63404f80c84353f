#include "check/decode.h"

#include <math.h>
#include <stdlib.h>

#include "base/half.h"

// As much of the kernel language as the format headers use.
typedef int8_t i8;
typedef struct {
    u32 x, y, z, w;
} uint4;
#define INLINE
#define GLOBAL
#define UNROLLED(i, count) for (u32 i = 0; (i) < (count); (i)++)
#define make_uint4(...) ((uint4){__VA_ARGS__})
#define in_register
#define fma fmaf
#define popcount __builtin_popcount

static float as_float(u32 bits) { return float_at(FORMAT_F32, &bits); }
static float low_half(u32 pair) { return half_to_float((u16)pair); }
static float high_half(u32 pair) { return low_half(pair >> 16); }

static u32 mirror_bytes(u32 bytes, u32 top_bits) { return bytes - 2 * (bytes & (top_bits >> 7 & 0x01010101) * 63); }

static u32 look_up_nibbles(uint4 table, u32 nibbles) {
    u32 picked = 0;
    UNROLLED(i, 4) picked |= (u32)((const u8 *)&table)[nibbles >> 4 * i & 15] << 8 * i;
    return picked;
}

static u32 pick_bytes(u32 low, u32 high, u32 selector) {
    return look_up_nibbles(make_uint4(low, high, low, high), selector);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#include "formats/pieces.h"

// A format leaves out the functions that it does not need, but none lacks a scale.
#define GRID_WORDS 2048
static u32 tables[FORMAT_COUNT][GRID_WORDS];
#define DECLARE(name, prefix, shape)                                                                                   \
    static const u32 *const prefix##_table = tables[FORMAT_##name];                                                    \
    [[gnu::weak]] u32 prefix##_place(u32 plane, u32 i), prefix##_look_up(u32 nibbles),                                 \
        prefix##_levels(const u8 *body, u32 quarter, u32 n);
BLOCK_FORMATS(DECLARE)

#include "formats/iq1_m.h"
#include "formats/iq1_s.h"
#include "formats/iq2_s.h"
#include "formats/iq2_xs.h"
#include "formats/iq2_xxs.h"
#include "formats/iq3_s.h"
#include "formats/iq3_xxs.h"
#include "formats/iq4_nl.h"
#include "formats/iq4_xs.h"
#include "formats/mxfp4.h"
#include "formats/nvfp4.h"
#include "formats/q1_0.h"
#include "formats/q2_0.h"
#include "formats/q2_k.h"
#include "formats/q3_k.h"
#include "formats/q4_0.h"
#include "formats/q4_1.h"
#include "formats/q4_k.h"
#include "formats/q5_0.h"
#include "formats/q5_1.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/q8_0.h"
#include "formats/tq1_0.h"
#include "formats/tq2_0.h"

#define FUNCTIONS(name, prefix, shape)                                                                                 \
    [FORMAT_##name] = {prefix##_scale, prefix##_place, prefix##_look_up, prefix##_levels},
static const struct {
    Scale (*scale)(const u8 *head, const u8 *tail, u32 quarter, u32 part);
    u32 (*place)(u32 plane, u32 i);
    u32 (*look_up)(u32 nibbles);
    u32 (*levels)(const u8 *block, u32 quarter, u32 n);
} FORMATS[FORMAT_COUNT] = {BLOCK_FORMATS(FUNCTIONS)};

u32 random_word(u64 *state) { return (u32)jrand48((unsigned short *)state); }

// A grid's table has no negative weights.
void invent_level_tables() {
    u64 state = 1;
    for (Format format = 0; format < FORMAT_COUNT; format++) {
        const BlockShape *shape = format_shape(format);
        if (shape->zero < 2 || (shape->low_bits && !shape->codebook)) continue;
        const LevelTable table = {tables[format], shape->codebook ? 4 : GRID_WORDS};
        const u32 least = shape->codebook ? 1 : shape->zero;
        UNROLLED(i, 4 * table.count)
            ((u8 *)tables[format])[i] = (u8)(least + random_word(&state) % (2 * shape->zero - least));
        *format_table(format) = table;
    }
}

static u32 field_of(Format format, const u8 *block, u32 plane, u32 bits, u32 i) {
    const u32 place = bits ? FORMATS[format].place(plane, i) : 0;
    return block[place / 8] >> place % 8 & ((1u << bits) - 1);
}

static u32 level_of(Format format, const u8 *block, u32 i) {
    const BlockShape *shape = format_shape(format);
    const u8 *body = block + (shape->tail > shape->head ? shape->head : 0);
    if (!shape->low_bits)
        return FORMATS[format].levels(body, i / QUARTER_LENGTH, i % QUARTER_LENGTH / 4) >> i % 4 * 8 & 255;
    const u32 field = field_of(format, block, LOW_PLANE, shape->low_bits, i) |
                      field_of(format, block, HIGH_PLANE, shape->high_bits, i) << shape->low_bits;
    return shape->codebook ? FORMATS[format].look_up(field) & 255 : shape->low_bits == 8 ? field ^ 0x80 : field;
}

float decode_weight(Format format, const u8 *block, u32 i) {
    const BlockShape *shape = format_shape(format);
    const Scale s = FORMATS[format].scale(block, block + shape->bytes - shape->tail, i / QUARTER_LENGTH, i / 16 % 4);
    return s.scale * ((float)level_of(format, block, i) - (float)shape->zero) + s.addend;
}
