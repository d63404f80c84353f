// The results of tile products: where a packed column belongs, and what is done with its finished sums.
#include "common/steps.h"
#include "product/weights.h"

INLINE u32 column_pair(const ProductArgs *a, Env env, u32 column) {
    return ((GLOBAL const u32 *)at(env, a->routes.pair_of_column))[column];
}

INLINE Place pair_place(u32 pair, i32 expert) {
    Place place = make_place(0, pair == 0xffffffffu, pair % (1 << PAIR_TOKEN_SHIFT), pair >> PAIR_TOKEN_SHIFT);
    place.picked = expert;
    return place;
}

// The place of row 0. For a column that is only padding, i[1] is past the end.
INLINE Place column_place(const ProductArgs *a, Env env, u32 column) {
    if (ROUTED)
        return pair_place(column_pair(a, env, column),
                          ((GLOBAL const i32 *)at(env, a->routes.expert_of_tile))[column / WIDTH]);
    const u32 batch = BATCHED ? column / a->packed.batch_columns : 0;
    return make_place(0, column - batch * a->packed.batch_columns, batch % a->batches[0], batch / a->batches[0]);
}

INLINE float column_factor(const ProductArgs *a, Env env, u32 column) {
    return UNSCALED ? 1 : ((GLOBAL const float *)at(env, a->packed.factors))[column];
}

INLINE GLOBAL float *partial_sum_at(const ProductArgs *a, Env env, u32 split, u32 side, u32 column, u32 row) {
    const u64 slice = (u64)(split * (GATED ? 2 : 1) + side) * a->packed.columns + column;
    return (GLOBAL float *)at(env, a->partial_sums) + slice * a->bands * BAND_ROWS + row;
}

INLINE void load_result_operands(const ProductArgs *a, Env env, u32 matrix, Place place, StepOperands *operands) {
    load_step_operands(env, a->steps, matrix, place, operands);
    if (GATED) load_step_operands(env, a->steps, 1, place, operands);
}

INLINE float result_of(const ProductArgs *a, u32 matrix, const StepOperands *operands, float sum, float gated_sum) {
    return apply_steps(a->steps, matrix, operands, sum, GATED ? apply_steps(a->steps, 1, operands, gated_sum, 0) : 0);
}

// Up to four adjacent rows of one column. They are prepared before their sums are known, so that the loads overlap.
typedef struct {
    u32 matrix, count; // that exist
    Place place;
    float factor;
    StepOperands operands[4];
} Results;

// `row` counts through all matrices.
INLINE Results prepare_results(const ProductArgs *a, Env env, u32 column, u32 row, u32 count) {
    const BandId id = band_id(a, row / BAND_ROWS);
    Results r;
    r.matrix = id.matrix, r.count = 0, r.place = column_place(a, env, column);
    r.place.i[0] = id.index * BAND_ROWS + row % BAND_ROWS;
    SPECIALIZED(m, GATED ? 1 : MATRICES) {
        if (id.matrix != m || r.place.i[0] >= a->matrices[m].rows || r.place.i[1] >= a->columns) continue;
        r.count = min(count, a->matrices[m].rows - r.place.i[0]), r.factor = column_factor(a, env, column);
        Place place = r.place;
        UNROLLED(i, count) {
            if (i < r.count) load_result_operands(a, env, m, place, &r.operands[i]);
            place.i[0]++;
        }
    }
    return r;
}

// The sums lack the column's factor.
INLINE void store_results(const ProductArgs *a, Env env, const Results *r, u32 count, const float *sums,
                          const float *gated_sums) {
    SPECIALIZED(m, GATED ? 1 : MATRICES) {
        GLOBAL u8 *first = element_at(env, &a->matrices[m].result, r->place);
        UNROLLED(i, count) {
            if (r->matrix != m || i >= r->count) continue;
            const float v = result_of(a, m, &r->operands[i], sums[i] * r->factor, gated_sums[i] * r->factor);
            store_dense(result_format_of(m), first + i * shape_of(result_format_of(m)).bytes, v);
        }
    }
}
