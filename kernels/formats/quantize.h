// Rounds a block's values to the levels that ggml's CPU backend would choose, for the formats that is_quantizable
// lists.
#include "formats/values.h"

// A last bit can decide a level. These are rounded once, and no compiler fuses them with a sum or loosens them.
INLINE float exact_product(float a, float b) { return fma(a, b, 0.0f); }

INLINE float exact_quotient(float a, float b) {
    const float q = a / b;
    return isinf(q) ? q : q + fma(-q, b, a) / b;
}

// The first value of the greatest magnitude.
INLINE float peak_of(const float *v, u32 count) {
    float peak = 0;
    UNROLLED(i, count) peak = fabs(v[i]) > fabs(peak) ? v[i] : peak;
    return peak;
}

INLINE float codebook_value(u32 format, u32 field) {
    return (float)((i32)(levels_of(format, field) & 255) - (i32)shape_of(format).zero);
}

// For an ascending codebook, whose first value the peak takes. Once the fields are chosen, the scale is fitted to them
// by least squares, in which each value counts by its square. Returns the head.
INLINE u32 round_to_codebook(u32 format, const float *v, u32 *fields) {
    const float peak = peak_of(v, 32), inverse = peak == 0 ? 0 : 1 / (peak / codebook_value(format, 0));
    float along = 0, norm = 0;
    UNROLLED(i, 32) {
        fields[i] = 0;
        UNROLLED(k, 15) fields[i] += v[i] * inverse >= (codebook_value(format, k) + codebook_value(format, k + 1)) / 2;
        const float value = codebook_value(format, fields[i]), weighted = v[i] * v[i] * value;
        along += weighted * v[i], norm += weighted * value;
    }
    return to_halves(norm > 0 ? along / norm : 0, 0);
}

// The same for evenly spaced levels.
INLINE u32 round_to_steps(u32 format, const float *v, u32 *fields) {
    const BlockShape shape = shape_of(format);
    const u32 top_level = (1u << (shape.low_bits + shape.high_bits)) - 1;
    const float peak = peak_of(v, 32);
    float least = v[0], most = v[0];
    UNROLLED(i, 32) least = fmin(least, v[i]), most = fmax(most, v[i]);
    const float addend = shape.zero ? 0 : least;
    const float scale = shape.low_bits == 8 ? fabs(peak) / 127
                        : shape.zero        ? peak / -(float)shape.zero
                                            : exact_quotient(most - least, top_level);
    const float inverse = scale == 0            ? 0
                          : shape.low_bits == 8 ? exact_quotient(127, fabs(peak))
                                                : exact_quotient(1, scale);
    UNROLLED(i, 32) {
        const float steps = exact_product(v[i] - addend, inverse);
        const i32 level = shape.low_bits == 8 ? (i32)rint(steps) + 128 : (i32)(steps + (shape.zero + 0.5f));
        fields[i] = min((u32)level, top_level) ^ (shape.low_bits == 8 ? 0x80 : 0);
    }
    return to_halves(scale, addend);
}

// The formats of 32 weights that caches use. Their blocks are put together in registers.
INLINE bool is_cached(u32 format) { return shape_of(format).weights == 32 && format != FORMAT_MXFP4; }

#define CACHED_PAIRS 17 // of bytes, in the largest

INLINE void quantize_cached(u32 format, u32 pairs[CACHED_PAIRS], const float *v) {
    const BlockShape shape = shape_of(format);
    u32 fields[32];
    const u32 head = shape.codebook ? round_to_codebook(format, v, fields) : round_to_steps(format, v, fields);
    UNROLLED(i, CACHED_PAIRS) pairs[i] = i < shape.head / 2 ? head >> 16 * (i % 2) : 0;
    UNROLLED(i, 32) {
        const u32 low = field_place(format, LOW_PLANE, i), high = field_place(format, HIGH_PLANE, i);
        pairs[low / 16] |= (fields[i] & ((1u << shape.low_bits) - 1)) << low % 16;
        if (shape.high_bits) pairs[high / 16] |= fields[i] >> shape.low_bits << high % 16;
    }
}

// Q1_0: signs, and their mean magnitude.
INLINE void quantize_signs(u32 format, GLOBAL u8 *block, const float *v) {
    float total = 0;
    ROLLED(i, shape_of(format).weights) total += fabs(v[i]), store_block_field(format, block, i, v[i] >= 0);
    store_dense(FORMAT_F16, block, total / shape_of(format).weights);
}

// Q2_0 and TQ2_0: the peak's magnitude times -1, 0 or 1.
INLINE void quantize_ternary(u32 format, GLOBAL u8 *block, const float *v) {
    const BlockShape shape = shape_of(format);
    const float scale = fabs(peak_of(v, shape.weights)), inverse = scale == 0 ? 0 : exact_quotient(1, scale);
    ROLLED(i, shape.weights)
        store_block_field(format, block, i, 1 + (v[i] * inverse >= 0.5f) - (v[i] * inverse <= -0.5f));
    store_dense(FORMAT_F16, block + (shape.head ? 0 : shape.bytes - shape.tail), scale);
}

// Halves round up, but a subnormal stays one, and all from 248 on become the largest value.
INLINE u32 e4m3_scale(float x) {
    if (x < 0x1p-6f) return min((u32)(x * 512 + 0.5f), 7u);
    return x < 248 ? ((as_uint(x) >> 19) + 1) / 2 - (120 << 3) : 126;
}

// MXFP4 and NVFP4: each byte of the head scales a group. Of two values that are equally near, the first is taken.
INLINE void quantize_e2m1(u32 format, GLOBAL u8 *block, const float *v) {
    const u32 length = shape_of(format).weights / shape_of(format).head;
    ROLLED(group, shape_of(format).head) {
        const float peak = fabs(peak_of(v + group * length, length));
        block[group] =
            (u8)(format == FORMAT_MXFP4 ? max(as_uint(peak) >> 23, 2u) - 2 : e4m3_scale(exact_quotient(peak, 6)));
        const float scale = block_scale(format, block, 0, group).scale;
        ROLLED(n, length) {
            const u32 i = group * length + n;
            u32 field = 0;
            float least = fabs(v[i]);
            UNROLLED(k, 16) {
                const float error = fabs(codebook_value(format, k) * scale - v[i]);
                if (error < least) least = error, field = k;
            }
            store_block_field(format, block, i, field);
        }
    }
}

INLINE float six_bit_steps(float steps) { return fmin(fmax(rint(steps), -32.0f), 31.0f); }

// For sixteen values. The peak is tried at 32 steps, then at each tenth from 31.1 to 32.9. Each trial's levels get
// their scale by least squares, in which a value counts by its square, and the trial that explains most wins.
INLINE float fitted_six_bit_scale(const float *v) {
    const float peak = peak_of(v, 16);
    float scale = 0, explained = 0;
    ROLLED(trial, fabs(peak) < 1e-15f ? 0 : 20) {
        if (trial == 10) continue;
        const float inverse = exact_quotient(-32 - exact_product(0.1f, trial ? (float)trial - 10 : 0), peak);
        float along = 0, norm = 0;
        UNROLLED(i, 16) {
            const float steps = six_bit_steps(v[i] * inverse), weight = v[i] * v[i];
            along += exact_product(weight * v[i], steps), norm += exact_product(weight * steps, steps);
        }
        if (norm > 0 && (!trial || along * along > explained * norm))
            scale = exact_quotient(along, norm), explained = scale * along;
    }
    return scale;
}

// The parts' scales become bytes, of which the greatest is -128. The levels are then chosen for the scales as stored.
INLINE void quantize_q6_k(u32 format, GLOBAL u8 *block, const float *v) {
    GLOBAL u8 *tail = block + shape_of(format).bytes - shape_of(format).tail;
    float scales[16];
    ROLLED(part, 16) scales[part] = fitted_six_bit_scale(v + 16 * part);
    const float peak = peak_of(scales, 16);
    if (fabs(peak) < 1e-15f) return;
    const float inverse = exact_quotient(-128, peak);
    store_dense(FORMAT_F16, tail + 16, exact_quotient(1, inverse));
    ROLLED(part, 16) tail[part] = (u8)min((i32)rint(scales[part] * inverse), 127);
    ROLLED(i, 256) {
        const float scale = block_scale(format, block, i / QUARTER_LENGTH, i / 16 % 4).scale;
        store_block_field(format, block, i, (u32)(32 + (scale == 0 ? 0 : six_bit_steps(exact_quotient(v[i], scale)))));
    }
}

INLINE void quantize_block(u32 format, GLOBAL u8 *block, const float *v) {
    if (is_cached(format)) {
        u32 pairs[CACHED_PAIRS];
        quantize_cached(format, pairs, v);
        UNROLLED(i, shape_of(format).bytes / 2) ((GLOBAL u16 *)block)[i] = (u16)pairs[i];
        return;
    }
    ROLLED(i, shape_of(format).bytes) block[i] = 0;
    if (format == FORMAT_Q1_0) quantize_signs(format, block, v);
    if (format == FORMAT_Q2_0 || format == FORMAT_TQ2_0) quantize_ternary(format, block, v);
    if (format == FORMAT_MXFP4 || format == FORMAT_NVFP4) quantize_e2m1(format, block, v);
    if (format == FORMAT_Q6_K) quantize_q6_k(format, block, v);
}
