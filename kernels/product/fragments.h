// Turns a lane's strip into the fragments of halves that a tile multiply takes.
#include "product/weights.h"

typedef struct {
    u32 of_part[2][4];
} HalfScales;

// The strip's share of one slab: four words of levels for each row, or eight of halves.
typedef struct {
    u32 words[2][8];
} Slab;

// Raises `largest` to a bound on the weights' magnitude.
INLINE HalfScales load_half_scales(u32 format, Strip strip, float *largest) {
    HalfScales scales;
    const float levels =
        (float)(shape_of(format).zero ? shape_of(format).zero
                                      : 1u << (shape_of(format).low_bits + shape_of(format).high_bits));
    UNROLLED(i, DENSE ? 0 : 8) {
        const Scale s = load_scale(format, strip, i / 4, i % 4);
        scales.of_part[i / 4][i % 4] = to_halves(s.scale, s.addend);
        *largest = fmax(*largest, fma(fabs(s.scale), levels, fabs(s.addend)));
    }
    return scales;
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
                UNROLLED(i, 4) words[i] = to_halves(v[2 * i], v[2 * i + 1]);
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
