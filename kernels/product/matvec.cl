// Products with one column, or a few at a time.
//
// A work-group takes a share of the bands, and deals their tiles to its warps in even, consecutive runs. A warp leaves
// a partial sum for each band that it touched, and one barrier later a thread adds up each row, in a fixed order. A
// STAGED launch packs its one column itself, into shared memory, while its first tiles arrive.
#if STAGED
#define RECORDS LOCAL
#else
#define RECORDS GLOBAL
#endif
#include "common/steps.h"
#include "product/input.h"
#include "product/weights.h"

typedef struct {
    u32 first_band, bands;
    Place place; // of the first column
    u32 packed_column;
} Share;

// A gated share has the same bands of both matrices, one set after the other.
INLINE BandId share_band(const ProductArgs *a, const Share *share, u32 n) {
    const BandId second = {1, share->first_band + n - share->bands};
    return GATED && n >= share->bands ? second : band_id(a, share->first_band + n);
}

INLINE Place band_batch(const Share *share, u32 n) { return share->place; }

#include "product/stream.h"

INLINE Share find_share(const ProductArgs *a) {
    const u32 column_groups = STAGED ? 1 : divide_up(a->columns, COLUMNS),
              column = group_index() % column_groups * COLUMNS;
    const u32 n = BATCHED ? group_index() / column_groups % a->shares : group_index() / column_groups;
    const u32 batch = BATCHED ? group_index() / column_groups / a->shares : 0;
    const u32 each = a->bands / a->shares, extra = a->bands % a->shares;
    const Share share = {n * each + min(n, extra), each + (n < extra),
                         make_place(0, column, batch % a->batches[0], batch / a->batches[0]),
                         batch * a->packed.batch_columns + column};
    return share;
}

INLINE void multiply_blocks(u32 format, Strip strip, RECORDS const u8 *const *records, float sums[COLUMNS][2]) {
    UNROLLED(part, 4) {
        UNROLLED(r, 2) {
            const u32 factor = level_factor(format, part), zero = shape_of(format).zero;
            const Scale s = load_scale(format, strip, r, part);
            u32 levels[4];
            load_levels(format, strip, r, part, levels);
            UNROLLED(c, COLUMNS) {
                const uint4 x = ((RECORDS const uint4 *)records[c])[4 * part + strip.t];
                const float x_scale =
                    float_of(((RECORDS const float4 *)records[c])[16 + strip.t], part) * (1.0f / factor);
                const float x_sum = float_of(((RECORDS const float4 *)records[c])[20 + strip.t], part);
                i32 dot = 0;
                UNROLLED(i, 4) dot = dot_bytes(levels[i] * factor, word_of(x, i), dot);
                if (zero) sums[c][r] = fma(fma((float)dot, x_scale, -(float)zero * x_sum), s.scale, sums[c][r]);
                else sums[c][r] = fma((float)dot * x_scale, s.scale, fma(s.addend, x_sum, sums[c][r]));
            }
        }
    }
}

INLINE void multiply_dense(u32 format, Strip strip, RECORDS const u8 *const *records, float sums[COLUMNS][2]) {
    UNROLLED(n, 8) {
        UNROLLED(r, 2) {
            float w[8];
            load_padded_run(format, WEIGHTS_ALIGNED, strip.at[r], dense_run_start(strip, n), dense_limit(strip), 8, w);
            UNROLLED(c, COLUMNS) {
                RECORDS const float4 *x = (RECORDS const float4 *)records[c] + 8 * n + 2 * strip.t;
                UNROLLED(i, 8) sums[c][r] = fma(w[i], float_of(x[i / 4], i % 4), sums[c][r]);
            }
        }
    }
}

// Band n and warp w share slot n + w of the partial sums with no other pair, since runs are consecutive.
INLINE LOCAL float *partial_at(LOCAL u8 *partials, u32 n, u32 warp, u32 column, u32 row) {
    return (LOCAL float *)(partials + ((n + warp) * COLUMNS + column) * MATVEC_PARTIAL) + 4 * row;
}

INLINE void multiply_run(const ProductArgs *a, Env env, const Share *share, Stream *stream, u32 first, u32 count,
                         RECORDS const u8 *records, LOCAL u8 *partials) {
    const u32 tiles = tiles_along(a), lane = lane_index(), last_column = a->columns - 1 - share->place.i[1];
    for (u32 n = first / tiles, start = first % tiles; count; n++, start = 0) {
        const BandId id = share_band(a, share, n);
        const Band band = band_at(a, env, id, band_batch(share, n));
        const u32 end = min(tiles, start + count);
        float sums[COLUMNS][2] = {{0}};
        FOR_EACH_FORMAT(format, id.matrix) {
            _Pragma("unroll 1") for (u32 k = start; k < end; k++) {
                RECORDS const u8 *tile_records[COLUMNS];
                UNROLLED(c, COLUMNS) tile_records[c] = records + (min(c, last_column) * tiles + k) * RECORD_BYTES;
                Strip strip = strip_at(a, format, band, k, lane);
                take_tile(stream, &strip);
                if (DENSE) multiply_dense(format, strip, tile_records, sums);
                else multiply_blocks(format, strip, tile_records, sums);
                release_tile(a, env, share, stream);
            }
        }
        UNROLLED(i, 2 * COLUMNS)
            partial_at(partials, n, thread_index() / 32, i / 2, lane / 4 * 2 + i % 2)[lane % 4] = sums[i / 2][i % 2];
        count -= end - start;
    }
}

// One result of the share.
typedef struct {
    u32 n, column, matrix, row;
    u32 first_warp[2], last_warp[2]; // that hold its partial sums, and those of the gated matrix
    bool exists;
    StepOperands operands;
} Output;

INLINE Output locate_output(const ProductArgs *a, const Share *share, u32 run, u32 i) {
    Output o;
    o.n = i / BAND_ROWS / COLUMNS, o.column = i / BAND_ROWS % COLUMNS;
    UNROLLED(side, 2) {
        const u32 first_tile = (o.n + side * share->bands) * tiles_along(a);
        o.first_warp[side] = first_tile / run, o.last_warp[side] = (first_tile + tiles_along(a) - 1) / run;
    }
    const BandId id = band_id(a, share->first_band + o.n);
    o.matrix = id.matrix, o.row = id.index * BAND_ROWS + i % BAND_ROWS;
    o.exists = o.n < share->bands && share->place.i[1] + o.column < a->columns;
    UNROLLED(m, MATRICES) o.exists &= o.matrix != m || o.row < a->matrices[m].rows;
    return o;
}

INLINE Place output_place(const Share *share, const Output *o) {
    Place place = share->place;
    place.i[0] = o->row, place.i[1] += o->column;
    return place;
}

INLINE void load_output_operands(const ProductArgs *a, Env env, const Share *share, Output *o) {
    UNROLLED(m, MATRICES) {
        if (o->exists && (GATED || o->matrix == m))
            load_step_operands(env, a->steps, m, output_place(share, o), &o->operands);
    }
}

// A staged launch has left its warps' sums of squares at the start of shared memory.
INLINE float input_factor(const ProductArgs *a, Env env, const Share *share, u32 column) {
    if (NORM != RMS_NORM) return 1;
    if (!STAGED) return ((GLOBAL const float *)at(env, a->packed.factors))[share->packed_column + column];
    return norm_factor(&a->input, product_length(a), combine_slots(SUM, (LOCAL float *)env.shared));
}

INLINE void finish_output(const ProductArgs *a, Env env, const Share *share, const Output *o, LOCAL u8 *partials) {
    if (!o->exists) return;
    const float factor = input_factor(a, env, share, o->column);
    float sums[2] = {0, 0};
    UNROLLED(side, GATED ? 2 : 1) {
        _Pragma("unroll 4") for (u32 w = o->first_warp[side]; w <= o->last_warp[side] && share->place.picked >= 0;
                                 w++) {
            const float4 p = *(LOCAL const float4 *)partial_at(partials, o->n + side * share->bands, w, o->column,
                                                               o->row % BAND_ROWS);
            sums[side] += (p.x + p.y) + (p.z + p.w);
        }
    }
    const float joined = GATED ? apply_steps(a->steps, 1, &o->operands, sums[1] * factor, 0) : 0;
    UNROLLED(m, GATED ? 1 : MATRICES) {
        if (o->matrix != m) continue;
        const float v = apply_steps(a->steps, m, &o->operands, sums[0] * factor, joined);
        store_dense(result_format_of(m), element_at(env, &a->matrices[m].result, output_place(share, o)), v);
    }
}

INLINE void run(const ProductArgs *a, Env env) {
    Share share = find_share(a);
    const u32 tiles = share.bands * (GATED ? 2 : 1) * tiles_along(a), run = max(divide_up(tiles, WARPS), 1u);
    const u32 first = min(warp_index(env) * run, tiles), record_bytes = tiles_along(a) * RECORD_BYTES;
    u32 count = min(run, tiles - first);
    LOCAL float *slots = (LOCAL float *)env.shared;
    LOCAL u8 *staged = env.shared + MATVEC_HEADER + WARPS * DEPTH * SLOT_BYTES,
             *partials = staged + (STAGED ? record_bytes : 0);

    // What does not depend on the launch before is done before waiting for it.
    Output output = locate_output(a, &share, run, thread_index());
    Stream stream;
    if (EARLY) stream = open_stream(a, env, &share, first, count, true);
    await_predecessor(env);
    if (ROUTED) {
        const i32 id = *(GLOBAL const i32 *)element_at(env, &a->routes.ids, share.place);
        share.place.picked = (u32)id < a->routes.experts ? id : -1;
        if (share.place.picked < 0) count = 0;
    }
    if (!EARLY) stream = open_stream(a, env, &share, first, count, false);
    if (!tiles) return;
    load_output_operands(a, env, &share, &output);

#if STAGED
    RECORDS u8 *records = staged;
    Column column = open_column(env, &a->input, product_length(a), share.place, slots);
    store_records(env, &column, records);
    if (NORM == RMS_NORM) fill_slots(env, SUM, slots, column.squares);
    group_barrier();
#else
    RECORDS u8 *records = at(env, a->packed.values) + (u64)share.packed_column * record_bytes;
#endif

    multiply_run(a, env, &share, &stream, first, count, records, partials);
    group_barrier();
    finish_output(a, env, &share, &output, partials);
    for (u32 i = thread_index() + THREADS; MANY_OUTPUTS && i < share.bands * BAND_ROWS * COLUMNS; i += THREADS) {
        output = locate_output(a, &share, run, i);
        load_output_operands(a, env, &share, &output);
        finish_output(a, env, &share, &output, partials);
    }
}

KERNEL(ProductArgs, run)
