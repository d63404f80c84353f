// Products with many columns, on a row multiply. A thread takes one row of the weights, or one of each gated matrix,
// times WIDTH columns. The work-group shares the input through panels, a quarter of a tile's length at a time.
#include "common/reduce.h"
#include "prelude/row_multiply.h"
#include "product/results.h"

#define SIDES (GATED ? 2 : 1)
#define PANELS (WIDTH / PANEL)

// Block weights are divided by a power of two, which rises with the largest so far, to keep them in the halves' range.
typedef struct {
    float sums[WIDTH], range;
} Row;

INLINE void stage_quarter(const ProductArgs *a, Env env, u32 first_column, u32 quarter) {
    UNROLLED(n, 8 * WIDTH / THREADS) {
        const u32 column = (n * THREADS + thread_index()) / 8, run = thread_index() % 8, t = quarter % 4;
        GLOBAL const uint4 *record =
            (GLOBAL const uint4 *)(at(env, a->packed.values) +
                                   ((u64)(first_column + column) * tiles_along(a) + quarter / 4) * HALF_RECORD);
        store_panel_run(panel_at(env.shared, run / 2 * PANELS + column / PANEL), column % PANEL, run % 2,
                        record[DENSE ? 8 * t + run : 4 * run + t]);
    }
}

INLINE void load_dense_part(u32 format, Strip strip, u32 part, u32 *halves) {
    UNROLLED(n, 2) {
        const u32 first = strip.first + QUARTER_LENGTH * strip.t + 16 * part + 8 * n;
        float v[8];
        uint4 run = make_uint4(0u, 0u, 0u, 0u);
        if (!WEIGHTS_ALIGNED) load_padded_run(format, false, strip.at[0], first, strip.length, 8, v);
        else if (first < dense_limit(strip)) run = load_halves(format, strip.at[0], first);
        UNROLLED(i, 4) halves[4 * n + i] = WEIGHTS_ALIGNED ? word_of(run, i) : to_halves(v[2 * i], v[2 * i + 1]);
    }
}

INLINE void fit_scales(u32 format, Strip strip, u32 r, Row *row, u32 *halves) {
    Scale scales[4];
    float largest = 0;
    UNROLLED(part, 4) {
        scales[part] = load_scale(format, strip, r, part);
        largest = fmax(largest, fma(fabs(scales[part].scale), (float)level_reach(format), fabs(scales[part].addend)));
    }
    const float range = fmax(row->range, half_range_scale(largest)), inverse = inverse_power_of_two(range);
    scale_sums(row->sums, WIDTH, row->range * inverse);
    row->range = range;
    UNROLLED(part, 4) halves[part] = to_halves(scales[part].scale * inverse, scales[part].addend * inverse);
}

INLINE void multiply_quarter(const ProductArgs *a, Env env, u32 format, Band band, u32 quarter, Row *row) {
    const u32 own = thread_index() % BAND_ROWS, r = TILED ? own % 2 : 0;
    Strip strip = strip_at(a, format, band, quarter / 4, own / 2 * 4 + quarter % 4);
    if (!TILED) strip.at[0] = band_row(band, own);
    u32 scales[4];
    if (!DENSE) fit_scales(format, strip, r, row, scales);
    UNROLLED(part, 4) {
        u32 levels[4], halves[8];
        if (DENSE) load_dense_part(format, strip, part, halves);
        else load_levels(format, strip, r, part, levels);
        UNROLLED(i, DENSE ? 0 : 4) {
            const uint2 four = levels_to_halves(format, levels[i], scales[part]);
            halves[2 * i] = four.x, halves[2 * i + 1] = four.y;
        }
        UNROLLED(p, PANELS) multiply_row(row->sums + PANEL * p, halves, panel_at(env.shared, part * PANELS + p));
    }
}

// Passing the sums through the thread's own slots of shared memory lets one copy of the steps serve a panel.
INLINE void store_panel(const ProductArgs *a, Env env, Row *rows, u32 p, u32 column, u32 row) {
    LOCAL float *slots = (LOCAL float *)env.shared + thread_index();
    UNROLLED(side, SIDES) {
        float *sums = rows[side].sums + PANEL * p;
        order_sums(sums);
        UNROLLED(c, PANEL) slots[(side * PANEL + c) * THREADS] = sums[c] * rows[side].range;
    }
    ROLLED(c, PANEL) {
        const float sum = slots[c * THREADS], gated_sum = slots[((SIDES - 1) * PANEL + c) * THREADS];
        const Results results = prepare_results(a, env, column + PANEL * p + c, row, 1);
        store_results(a, env, &results, 1, &sum, &gated_sum);
    }
}

// Matrices are padded to whole work-groups. Columns vary fastest, so that neighbours share weights through the cache.
INLINE void run(const ProductArgs *a, Env env) {
    await_predecessor(env);
    const u32 across = a->packed.columns / WIDTH, column = group_index() % across * WIDTH,
              first_band = group_index() / across * (THREADS / BAND_ROWS);
    if (ROUTED && column / WIDTH >= *(GLOBAL const u32 *)at(env, a->routes.tile_count)) return;
    const Place batch = column_place(a, env, column);
    const BandId first = band_id(a, first_band);
    Row rows[SIDES];
    UNROLLED(side, SIDES) {
        rows[side].range = DENSE ? 1 : half_range_scale(0);
        UNROLLED(c, WIDTH) rows[side].sums[c] = 0;
    }
    ROLLED(quarter, batch.picked < 0 ? 0 : divide_up(product_length(a), QUARTER_LENGTH)) {
        stage_quarter(a, env, column, quarter);
        group_barrier();
        SPECIALIZED(side, SIDES) {
            const BandId id = {GATED ? side : first.matrix, first.index + thread_index() / BAND_ROWS};
            FOR_EACH_FORMAT(format, id.matrix)
                multiply_quarter(a, env, format, band_at(a, env, id, batch), quarter, &rows[side]);
        }
        group_barrier();
    }
    UNROLLED(p, PANELS) store_panel(a, env, rows, p, column, first_band * BAND_ROWS + thread_index());
}

KERNEL(ProductArgs, run)
