// The results of a matrix-vector share. A thread adds up one row's partial sums, in a fixed order, and applies the
// steps.
#include "common/steps.h"
#include "product/input.h"
#include "product/share.h"

// Band n and warp w share slot n + w of the partial sums with no other pair, since the warps' runs are consecutive.
INLINE LOCAL float *partial_at(LOCAL u8 *partials, u32 n, u32 warp, u32 column, u32 row) {
    return (LOCAL float *)partials + (((n + warp) * COLUMNS + column) * BAND_HEIGHT + row) * 4;
}

typedef struct {
    u32 n, column, matrix, row;
    u32 first_warp[2], last_warp[2]; // that hold its partial sums, and those of the gated matrix
    bool exists;
    StepOperands operands;
} Output;

INLINE u32 output_count(const Share *share) { return share->bands * SLOTS * BAND_HEIGHT * COLUMNS; }

// `run` is the tiles that each warp takes.
INLINE Output locate_output(const ProductArgs *a, const Share *share, u32 run, u32 i) {
    Output o;
    o.n = i / BAND_HEIGHT / COLUMNS, o.column = i / BAND_HEIGHT % COLUMNS;
    UNROLLED(side, 2) {
        const u32 first_tile = (o.n + side * share->bands) * tiles_along(a);
        o.first_warp[side] = first_tile / run, o.last_warp[side] = (first_tile + tiles_along(a) - 1) / run;
    }
    const BandId id = share_band(a, share, o.n);
    o.matrix = GATED ? 0 : id.matrix, o.row = id.index * BAND_HEIGHT + i % BAND_HEIGHT;
    o.exists = i < output_count(share) && share->place.i[1] + o.column < a->columns;
    SPECIALIZED(m, MATRICES) o.exists &= o.matrix != m || o.row < a->matrices[m].rows;
    return o;
}

INLINE Place output_place(const Share *share, const Output *o) {
    Place place = band_batch(share, o->n);
    place.i[0] = o->row, place.i[1] += o->column;
    return place;
}

// The steps that follow a sum of slots belong to result 1.
INLINE void load_output_operands(const ProductArgs *a, Env env, const Share *share, Output *o) {
    if (!o->exists) return;
    SPECIALIZED(m, MATRICES) {
        if (GATED || o->matrix == m) load_step_operands(env, a->steps, m, output_place(share, o), &o->operands);
    }
    if (SLOTS > 1) load_step_operands(env, a->steps, 1, make_place(o->row, 0, 0, 0), &o->operands);
}

// A staged launch has left its warps' sums of squares at the start of shared memory.
INLINE float input_factor(const ProductArgs *a, Env env, const Share *share, u32 column) {
    if (NORM != RMS_NORM) return 1;
    if (!STAGED) return ((GLOBAL const float *)at(env, a->packed.factors))[share->packed_column + column];
    return norm_factor(&a->input, product_length(a), combine_slots(SUM, (LOCAL float *)env.shared));
}

INLINE float output_value(const ProductArgs *a, Env env, const Share *share, const Output *o, LOCAL u8 *partials) {
    const float factor = input_factor(a, env, share, o->column);
    float sums[2] = {0, 0}, v = 0;
    UNROLLED(side, GATED ? 2 : 1) {
        for (u32 first = o->first_warp[side]; first <= o->last_warp[side]; first += 4) {
            UNROLLED(i, 4) {
                const float4 p = *(LOCAL const float4 *)partial_at(partials, o->n + side * share->bands,
                                                                   min(first + i, o->last_warp[side]), o->column,
                                                                   o->row % BAND_HEIGHT);
                sums[side] += first + i <= o->last_warp[side] ? (p.x + p.y) + (p.z + p.w) : 0;
            }
        }
        sums[side] = band_batch(share, o->n).picked < 0 ? 0 : sums[side] * factor;
    }
    const float joined = GATED ? apply_steps(a->steps, 1, &o->operands, sums[1], 0) : 0;
    SPECIALIZED(m, GATED ? 1 : MATRICES) {
        if (o->matrix == m) v = apply_steps(a->steps, m, &o->operands, sums[0], joined);
    }
    return v;
}

// By the whole work-group. With several slots it has a thread for each output, and those of the first slot add up.
INLINE void finish_output(const ProductArgs *a, Env env, const Share *share, const Output *o, LOCAL u8 *partials) {
    float v = o->exists ? output_value(a, env, share, o, partials) : 0;
    if (SLOTS > 1) {
        LOCAL float *values = partial_at(partials, share->bands * SLOTS, WARPS, 0, 0) + thread_index();
        if (o->exists) *values = v;
        group_barrier();
        if (!o->exists || o->n >= share->bands) return;
        UNROLLED(slot, SLOTS - 1) v += values[(slot + 1) * share->bands * BAND_HEIGHT];
        v = apply_steps(a->steps, 1, &o->operands, v, 0);
    }
    SPECIALIZED(m, GATED ? 1 : MATRICES) {
        if (o->exists && o->matrix == m)
            store_dense(result_format_of(m), element_at(env, &a->matrices[m].result, output_place(share, o)), v);
    }
}
