// What the tile products share: how work is cut, and how a warp's sums are stored.
// An item is WIDTH columns times the bands of MULTIPLIERS warps, which have BANDS each. A gated warp has the same band
// of both matrices. Lane 4 g + t holds sums[band][4 j + 2 r + e] for column 8 j + 2 t + e and the r-th of two adjacent
// rows.
#include "args/reach.h"
#include "common/reduce.h"
#include "product/fragments.h"
#include "product/image.h"
#include "product/results.h"

#define OWN_BANDS (GATED ? 1 : BANDS)
#define BAND_GAP 4 // between a warp's bands, so that four warps have adjacent ones
#define LANE_COLUMNS (WIDTH / 4)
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

// Within a cluster only the rows vary. Then the columns do, so that work-groups that run together share their weights
// through L2.
INLINE Item item_at(const ProductArgs *a, Env env, u32 across, u32 n) {
    const u32 slice = n / CLUSTER / across;
    Item item;
    item.column = n / CLUSTER % across * WIDTH;
    item.split = SPLIT ? slice % a->splits : 0;
    item.band = ((SPLIT ? slice / a->splits : slice) * CLUSTER + n % CLUSTER) * MULTIPLIERS * OWN_BANDS;
    item.batch = column_place(a, env, item.column);
    item.first = SPLIT ? tiles_along(a) * item.split / a->splits : 0;
    item.last = item.batch.picked < 0 ? 0 : SPLIT ? tiles_along(a) * (item.split + 1) / a->splits : tiles_along(a);
    return item;
}

INLINE u32 first_band(const Item *item, u32 warp) { return item->band + warp / 4 * 4 * OWN_BANDS + warp % 4; }

// Matrices are padded to whole sets of four warps, so a warp's bands belong to one of them.
INLINE BandId warp_band(const ProductArgs *a, const Item *item, u32 warp, u32 b) {
    BandId id = band_id(a, first_band(item, warp));
    if (GATED) id.matrix = b;
    else id.index += b * BAND_GAP;
    return id;
}

// For the i-th of a lane's columns: its offset in the item, and the index of its sum in row r.
INLINE u32 lane_column(u32 i) { return i / 2 * 8 + lane_index() % 4 * 2 + i % 2; }
INLINE u32 sum_index(u32 i, u32 r) { return i / 2 * 4 + 2 * r + i % 2; }

// For the n-th of a lane's rows.
INLINE u32 lane_row(u32 first, u32 n) { return first + n / 2 * BAND_GAP * BAND_ROWS + n % 2; }

INLINE void store_partial_sums(const ProductArgs *a, Env env, const Item *item, u32 row, float sums[BANDS][WIDTH / 2]) {
    if (row >= a->bands * BAND_ROWS) return;
    UNROLLED(b, BANDS) {
        UNROLLED(i, LANE_COLUMNS) {
            if (item->batch.i[1] + lane_column(i) >= a->columns) continue;
            GLOBAL float *to = partial_sum_at(a, env, item->split, GATED ? b : 0, item->column + lane_column(i),
                                              lane_row(row, GATED ? 0 : 2 * b));
            *(GLOBAL float2 *)to = make_float2(sums[b][sum_index(i, 0)], sums[b][sum_index(i, 1)]);
        }
    }
}

// What an item's columns need in memory, dealt to the lanes, so that it takes one round of loads.
typedef struct {
    float factors[(WIDTH + 31) / 32], shrinks[(WIDTH + 31) / 32];
    u32 pairs[(WIDTH + 31) / 32];
} Columns;

// Results that are handed over are scaled so that their bound fits a half, and the scales follow the last
// column. Packed inputs are below 2^15.
INLINE void scale_results(const ProductArgs *a, Env env, const Item *item, Columns *columns) {
    float x = 0, y = 0;
    UNROLLED(i, REACH_GROUPS / 32) {
        const float2 reach = ((GLOBAL const float2 *)at(env, a->partial_sums))[32 * i + lane_index()];
        x = fmax(x, reach.x), y = fmax(y, reach.y);
    }
    x = reduce_lanes(env, MAXIMUM, 32, x) * 0x1p15f, y = reduce_lanes(env, MAXIMUM, 32, y);
    UNROLLED(n, (WIDTH + 31) / 32) {
        const float scale = half_range_scale(fma(columns->factors[n], x, y));
        const u32 column = 32 * n + lane_index();
        columns->shrinks[n] = inverse_power_of_two(scale);
        if (item->band == 0 && thread_index() < 32 && column < WIDTH && item->column + column < a->columns)
            ((GLOBAL float *)row_at(env, &a->matrices[0].result, a->columns, 0, 0))[item->column + column] = scale;
    }
}

INLINE Columns load_columns(const ProductArgs *a, Env env, const Item *item) {
    Columns columns;
    UNROLLED(n, SPLIT ? 0 : (WIDTH + 31) / 32) {
        const u32 column = item->column + min(32 * n + lane_index(), WIDTH - 1u);
        columns.factors[n] = column_factor(a, env, column), columns.pairs[n] = ROUTED ? column_pair(a, env, column) : 0;
    }
    if (HANDS_OVER) scale_results(a, env, item, &columns);
    return columns;
}

INLINE Place lane_column_place(Env env, const Item *item, const Columns *columns, u32 i) {
    if (ROUTED) return pair_place(word_from_lane(env, columns->pairs[i / 8], lane_column(i % 8)), item->batch.picked);
    Place place = item->batch;
    place.i[1] += lane_column(i);
    return place;
}

// ROW_STEPS has a bit for each step whose operand is the same for all columns of an item.
INLINE bool is_operand_of(u32 m, u32 step, bool by_row) {
    return step_format(step) && (step_applies(step, m) || GATED) && (ROW_STEPS >> step & 1) == by_row;
}

INLINE void load_lane_operands(const ProductArgs *a, Env env, u32 m, bool by_row, Place place, u32 row,
                               StepOperands operands[2 * OWN_BANDS]) {
    UNROLLED(n, 2 * OWN_BANDS) {
        place.i[0] = lane_row(row, n);
        const bool exists = place.i[0] - (PAIRED ? n % 2 : 0) < a->matrices[m].rows && place.i[1] < a->columns;
        UNROLLED(step, MAX_STEPS) {
            if (is_operand_of(m, step, by_row) && exists)
                operands[n].y[step] = load_step_operand(env, a->steps, step, place);
        }
    }
}

// A result may overlay a step's operand, so the compiler moves no load above a store. The operands of so many columns
// are loaded together, which fills the registers that the multiplies have left.
INLINE u32 columns_at_once(u32 m) {
    u32 each = 0;
    UNROLLED(step, MAX_STEPS) each += is_operand_of(m, step, false) ? 2 * OWN_BANDS + ROUTED : 0;
    return each ? min(max(SPARE_REGISTERS / each, 1u), (u32)LANE_COLUMNS) : 1;
}

INLINE void store_column(const ProductArgs *a, Env env, u32 m, Place place, u32 row, const float v[2 * OWN_BANDS]) {
    const u32 format = result_format_of(m), bytes = shape_of(format).bytes;
    GLOBAL u8 *first = row_at(env, &a->matrices[m].result, place.i[1], place.i[2], place.i[3]) + row * bytes;
    UNROLLED(b, OWN_BANDS) {
        GLOBAL u8 *to = first + lane_row(0, 2 * b) * bytes;
        if (lane_row(row, 2 * b) >= a->matrices[m].rows || place.i[1] >= a->columns) continue;
        if (PAIRED && format == FORMAT_F32) {
            *(GLOBAL float2 *)to = make_float2(v[2 * b], v[2 * b + 1]);
        } else if (PAIRED && format == FORMAT_F16) {
            *(GLOBAL u32 *)to = to_halves(v[2 * b], v[2 * b + 1]);
        } else {
            store_dense(format, to, v[2 * b]);
            if (lane_row(row, 2 * b + 1) < a->matrices[m].rows) store_dense(format, to + bytes, v[2 * b + 1]);
        }
    }
}

INLINE void store_matrix_sums(const ProductArgs *a, Env env, const Item *item, const Columns *columns, u32 m, u32 row,
                              float sums[BANDS][WIDTH / 2]) {
    const u32 together = columns_at_once(m);
    StepOperands of_rows[2 * OWN_BANDS], operands[LANE_COLUMNS][2 * OWN_BANDS];
    Place places[LANE_COLUMNS];
    load_lane_operands(a, env, m, true, item->batch, row, of_rows);
    UNROLLED(batch, divide_up(LANE_COLUMNS, together)) {
        const u32 first = batch * together, count = min(together, LANE_COLUMNS - first);
        UNROLLED(c, count) {
            places[c] = lane_column_place(env, item, columns, first + c);
            UNROLLED(n, 2 * OWN_BANDS) operands[c][n] = of_rows[n];
            load_lane_operands(a, env, m, false, places[c], row, operands[c]);
        }
        UNROLLED(c, count) {
            const float factor = from_lane(env, columns->factors[(first + c) / 8], lane_column((first + c) % 8));
            float v[2 * OWN_BANDS];
            UNROLLED(n, 2 * OWN_BANDS) {
                const u32 k = sum_index(first + c, n % 2);
                v[n] = result_of(a, m, &operands[c][n], sums[n / 2][k] * factor, sums[BANDS - 1][k] * factor);
            }
            if (HANDS_OVER) {
                const float shrink = from_lane(env, columns->shrinks[(first + c) / 8], lane_column((first + c) % 8));
                UNROLLED(n, 2 * OWN_BANDS) v[n] *= shrink;
            }
            store_column(a, env, m, places[c], row, v);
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
        const u32 b = n / (WIDTH / 2), r = n / 2 % 2, row = lane_row(first_row, 2 * b + r);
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

// The lane's rows start `within` the band. A caller that is repeated for each format names it, which spares the
// compiler the other matrices' steps.
INLINE void store_sums(const ProductArgs *a, Env env, u32 format, const Item *item, const Columns *columns, u32 warp,
                       u32 within, float sums[BANDS][WIDTH / 2], float largest) {
    const u32 row = first_band(item, warp) * BAND_ROWS + within;
    const BandId id = warp_band(a, item, warp, 0);
    if (!DENSE && lanes_where(env, largest > LARGEST_HALF)) {
        store_exact_sums(a, env, item, warp, row);
    } else if (SPLIT) {
        store_partial_sums(a, env, item, row, sums);
    } else {
        SPECIALIZED(m, GATED ? 1 : MATRICES) {
            if ((!format || format == format_of(m)) && id.matrix == m)
                store_matrix_sums(a, env, item, columns, m, id.index * BAND_ROWS + within, sums);
        }
    }
}
