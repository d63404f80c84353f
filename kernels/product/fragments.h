// Turns a lane's strip into the fragments of halves that a tile multiply takes.
#include "product/weights.h"

typedef struct {
    Scale of_part[2][4];
} StripScales;

typedef struct {
    u32 of_part[2][4];
} HalfScales;

// The strip's share of one slab: four words of levels for each row, or eight of halves.
typedef struct {
    u32 words[2][8];
} Slab;

INLINE StripScales load_strip_scales(u32 format, Strip strip) {
    StripScales scales;
    UNROLLED(i, 8) scales.of_part[i / 4][i % 4] = DENSE ? make_scale(0, 0) : load_scale(format, strip, i / 4, i % 4);
    return scales;
}

// A bound on the magnitudes in row r.
INLINE float largest_weight(u32 format, const StripScales *scales, u32 r) {
    const float levels = (float)level_reach(format);
    float largest = 0;
    UNROLLED(part, 4)
        largest =
            fmax(largest, fma(fabs(scales->of_part[r][part].scale), levels, fabs(scales->of_part[r][part].addend)));
    return largest;
}

INLINE HalfScales to_half_scales(const StripScales *scales, float first_row_factor, float second_row_factor) {
    HalfScales halves;
    UNROLLED(i, 8) {
        const Scale s = scales->of_part[i / 4][i % 4];
        const float factor = i < 4 ? first_row_factor : second_row_factor;
        halves.of_part[i / 4][i % 4] = to_halves(s.scale * factor, s.addend * factor);
    }
    return halves;
}

// As they are. Raises `largest`, by which the caller learns whether they fitted.
INLINE HalfScales load_half_scales(u32 format, Strip strip, float *largest) {
    const StripScales scales = load_strip_scales(format, strip);
    UNROLLED(r, 2) *largest = fmax(*largest, largest_weight(format, &scales, r));
    return to_half_scales(&scales, 1, 1);
}

INLINE Slab load_slab(u32 format, Strip strip, u32 part) {
    Slab slab;
    UNROLLED(r, 2) {
        if (!DENSE) load_levels(format, strip, r, part, slab.words[r]);
        UNROLLED(n, DENSE ? 2 : 0) {
            const u32 first = dense_run_start(strip, 2 * part + n);
            u32 *words = slab.words[r] + 4 * n;
            if (WEIGHTS_ALIGNED) {
                const uint4 halves =
                    first < dense_limit(strip) ? load_halves(format, strip.at[r], first) : make_uint4(0u, 0u, 0u, 0u);
                UNROLLED(i, 4) words[i] = word_of(halves, i);
            } else {
                float v[8];
                load_padded_run(format, false, strip.at[r], first, strip.length, 8, v);
                UNROLLED(i, 4) words[i] = to_operands(v[2 * i], v[2 * i + 1]);
            }
        }
    }
    return slab;
}

INLINE void make_fragment(u32 format, const Slab *slab, const HalfScales *scales, u32 step, u32 *fragment) {
    UNROLLED(r, 2) {
        const u32 *words = slab->words[r];
        const uint2 pairs = DENSE ? make_uint2(words[step % 4 * 2], words[step % 4 * 2 + 1])
                                  : levels_to_halves(format, words[step % 4], scales->of_part[r][step / 4]);
        fragment[r] = pairs.x, fragment[r + 2] = pairs.y;
    }
}
