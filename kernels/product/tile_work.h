// What the tile products share: how work is cut, and how a warp's sums are stored.
// An item is WIDTH columns times the bands of MULTIPLIERS warps, which have BANDS each. A gated warp has the same band
// of both matrices. Lane 4 g + t holds sums[band][4 j + 2 r + e] for row 2 g + r and column 8 j + 2 t + e.
#include "product/fragments.h"
#include "product/image.h"
#include "product/results.h"

#define OWN_BANDS (GATED ? 1 : BANDS)
#define LARGEST_HALF 65000.0f

typedef struct {
    u32 band, column, split;
    u32 first, last; // tiles along the length
    Place batch;
} Item;

INLINE u32 column_tiles(const ProductArgs *a, Env env) {
    return ROUTED ? *(GLOBAL const u32 *)at(env, a->routes.tile_count) : a->packed.columns / WIDTH;
}

INLINE u32 item_count(const ProductArgs *a, u32 across) { return across * a->splits * a->shares; }

// Columns vary fastest, so that work-groups that run together share their weights through L2.
INLINE Item item_at(const ProductArgs *a, Env env, u32 across, u32 n) {
    Item item;
    item.column = n % across * WIDTH;
    item.split = SPLIT ? n / across % a->splits : 0;
    item.band = (SPLIT ? n / across / a->splits : n / across) * MULTIPLIERS * OWN_BANDS;
    item.batch = column_place(a, env, item.column);
    item.first = SPLIT ? tiles_along(a) * item.split / a->splits : 0;
    item.last = item.batch.picked < 0 ? 0 : SPLIT ? tiles_along(a) * (item.split + 1) / a->splits : tiles_along(a);
    return item;
}

// Matrices are padded to whole sets of four warps, so a warp's bands belong to one of them.
INLINE BandId warp_band(const ProductArgs *a, const Item *item, u32 warp, u32 b) {
    BandId id = band_id(a, item->band + warp * OWN_BANDS);
    if (GATED) id.matrix = b;
    else id.index += b;
    return id;
}

INLINE void store_partial_sums(const ProductArgs *a, Env env, const Item *item, u32 row, float sums[BANDS][WIDTH / 2]) {
    if (row >= a->bands * BAND_ROWS) return;
    UNROLLED(b, BANDS) {
        UNROLLED(i, WIDTH / 4) {
            const u32 offset = i / 2 * 8 + lane_index() % 4 * 2 + i % 2, n = i / 2 * 4 + i % 2;
            if (item->batch.i[1] + offset >= a->columns) continue;
            GLOBAL float *to = partial_sum_at(a, env, item->split, GATED ? b : 0, item->column + offset,
                                              row + (GATED ? 0 : b * BAND_ROWS));
            *(GLOBAL float2 *)to = make_float2(sums[b][n], sums[b][n + 2]);
        }
    }
}

// A result may overlay a step's operand, so the compiler moves no load above a store. Batches let the loads overlap.
#define STORE_BATCH (WIDTH == 16 || BANDS == 2 ? 4 : 8)

INLINE void store_matrix_sums(const ProductArgs *a, Env env, const Item *item, u32 m, u32 row,
                              float sums[BANDS][WIDTH / 2]) {
    UNROLLED(batch, WIDTH / 4 / STORE_BATCH) {
        StepOperands operands[STORE_BATCH][2 * OWN_BANDS];
        Place places[STORE_BATCH];
        float factors[STORE_BATCH];
        UNROLLED(c, STORE_BATCH) {
            const u32 i = batch * STORE_BATCH + c, offset = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
            places[c] = ROUTED ? column_place(a, env, item->column + offset) : item->batch;
            if (!ROUTED) places[c].i[1] += offset;
            factors[c] = column_factor(a, env, item->column + offset);
            UNROLLED(n, 2 * OWN_BANDS) {
                Place place = places[c];
                place.i[0] = row + n / 2 * BAND_ROWS + n % 2;
                if (place.i[0] - (PAIRED ? n % 2 : 0) < a->matrices[m].rows && place.i[1] < a->columns)
                    load_result_operands(a, env, m, place, &operands[c][n]);
            }
        }
        UNROLLED(n, STORE_BATCH * OWN_BANDS) {
            const u32 c = n / OWN_BANDS, b = n % OWN_BANDS, i = batch * STORE_BATCH + c, format = result_format_of(m);
            float v[2];
            UNROLLED(r, 2) {
                const u32 k = i / 2 * 4 + 2 * r + i % 2;
                v[r] =
                    result_of(a, m, &operands[c][2 * b + r], sums[b][k] * factors[c], sums[BANDS - 1][k] * factors[c]);
            }
            const u32 first = row + b * BAND_ROWS, bytes = shape_of(format).bytes;
            if (first >= a->matrices[m].rows || places[c].i[1] >= a->columns) continue;
            GLOBAL u8 *to =
                row_at(env, &a->matrices[m].result, places[c].i[1], places[c].i[2], places[c].i[3]) + first * bytes;
            if (PAIRED && format == FORMAT_F32) {
                *(GLOBAL float2 *)to = make_float2(v[0], v[1]);
            } else if (PAIRED && format == FORMAT_F16) {
                *(GLOBAL u32 *)to = to_halves(v[0], v[1]);
            } else {
                store_dense(format, to, v[0]);
                if (first + 1 < a->matrices[m].rows) store_dense(format, to + bytes, v[1]);
            }
        }
    }
}

INLINE float exact_sum(const ProductArgs *a, Env env, const Item *item, BandId id, u32 r, u32 column) {
    const Band band = band_at(a, env, id, item->batch);
    float sum = 0;
    FOR_EACH_FORMAT(format, id.matrix) {
        _Pragma("unroll 1") for (u32 n = item->first * 16; n < item->last * 16; n++) {
            const u32 part = n / 4 % 4, t = n % 4;
            const Strip strip = strip_at(a, format, band, n / 16, lane_index() / 4 * 4 + t);
            const Scale scale = load_scale(format, strip, r, part);
            GLOBAL const u8 *slab = slab_at(env, &a->packed, n / 4);
            u32 levels[4];
            load_levels(format, strip, r, part, levels);
            UNROLLED(i, 16) {
                const float x = load_half(slab + chunk_offset(column, i / 4, i % 4 / 2) + 4 * t + i % 2 * 2);
                sum = fma(level_to_float(format, levels[i / 4], i % 4, scale), x, sum);
            }
        }
    }
    return sum;
}

// Weights beyond the halves' range are legal, though no trained model has them. A warp that met one starts again in
// F32.
INLINE void store_exact_sums(const ProductArgs *a, Env env, const Item *item, u32 warp, u32 first_row) {
    ROLLED(n, OWN_BANDS * WIDTH / 2) {
        const u32 b = n / (WIDTH / 2), r = n / 2 % 2, row = first_row + b * BAND_ROWS + r;
        const u32 column = item->column + n % (WIDTH / 2) / 4 * 8 + lane_index() % 4 * 2 + n % 2;
        float sum = 0, gated_sum = 0;
        if (row >= a->bands * BAND_ROWS) continue;
        ROLLED(side, GATED ? 2 : 1) {
            gated_sum = exact_sum(a, env, item, warp_band(a, item, warp, b + side), r, column);
            if (!side) sum = gated_sum;
            if (SPLIT) *partial_sum_at(a, env, item->split, side, column, row) = gated_sum;
        }
        if (SPLIT) continue;
        const Results results = prepare_results(a, env, column, row, 1);
        store_results(a, env, &results, 1, &sum, &gated_sum);
    }
}

INLINE void store_sums(const ProductArgs *a, Env env, const Item *item, u32 warp, float sums[BANDS][WIDTH / 2],
                       float largest) {
    const u32 within = lane_index() / 4 * 2, row = (item->band + warp * OWN_BANDS) * BAND_ROWS + within;
    const BandId id = warp_band(a, item, warp, 0);
    if (!DENSE && lanes_where(env, largest > LARGEST_HALF)) {
        store_exact_sums(a, env, item, warp, row);
    } else if (SPLIT) {
        store_partial_sums(a, env, item, row, sums);
    } else {
        SPECIALIZED(m, GATED ? 1 : MATRICES) {
            if (id.matrix == m) store_matrix_sums(a, env, item, m, id.index * BAND_ROWS + within, sums);
        }
    }
}
