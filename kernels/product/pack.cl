// Packs a product's input in a launch of its own, a work-group for each column. A few long columns have one for each
// of their PIECES, which all find the column's range for themselves.
#define RECORDS GLOBAL
#include "product/image.h"
#include "product/input.h"

// A thread takes sixteen values at a time: those of one step, or two chunks of a line.
INLINE u32 run_start(u32 n, u32 t) {
    return PACKING == PACK_LINES ? n / 2 * 32 + t / 2 * 16 + n % 2 * 8 + t % 2 * 4
                                 : n / 16 * TILE_LENGTH + step_weight(DENSE_ORDER, n % 16, t);
}

INLINE void read_step(Column *column, u32 n, float *v) {
    ColumnRun runs[4];
    UNROLLED(t, 4) load_column_run(column, run_start(n, t), 4, &runs[t]);
    UNROLLED(t, 4) norm_run(column, &runs[t], 4, v + 4 * t);
}

// Two neighbouring lanes write 32 adjacent bytes at a time, which is what the cache takes at once.
INLINE void store_chunks(const PackArgs *a, Env env, u32 index, u32 n, const u32 *pairs, bool wanted) {
    u32 w[2][4];
    UNROLLED(t, 4) {
        if (PACKING == PACK_LINES) {
            w[0][t] = pairs[t], w[1][t] = pairs[4 + t];
        } else {
            const u32 other = word_across(env, n % 2 ? pairs[2 * t] : pairs[2 * t + 1], 1);
            w[0][t] = n % 2 ? other : pairs[2 * t], w[1][t] = n % 2 ? pairs[2 * t + 1] : other;
        }
    }
    UNROLLED(i, 2) {
        GLOBAL u8 *chunk = slab_at(env, &a->packed, n / 4) + chunk_offset(index, n / 2 * 2 + i, n % 2);
        if (wanted) *(GLOBAL uint4 *)chunk = make_uint4(w[i][0], w[i][1], w[i][2], w[i][3]);
    }
}

INLINE void store_step(const PackArgs *a, Env env, u32 index, u32 n, const float *v, float factor, bool wanted) {
    u32 pairs[8];
    UNROLLED(i, 8) pairs[i] = to_operands(v[2 * i] * factor, v[2 * i + 1] * factor);
    if (PACKING != PACK_HALVES) store_chunks(a, env, index, n, pairs, wanted);
    if (PACKING != PACK_HALVES || !wanted) return;
    GLOBAL uint2 *record =
        (GLOBAL uint2 *)(at(env, a->packed.values) +
                         ((u64)index * divide_up(a->input.length, TILE_LENGTH) + n / 16) * HALF_RECORD);
    UNROLLED(t, 4) record[n % 16 / 2 * 8 + 2 * t + n % 2] = make_uint2(pairs[2 * t], pairs[2 * t + 1]);
}

// Every thread must have filled the slots with its squares, before a barrier.
INLINE float rms_factor(const Column *c) {
    return NORM == RMS_NORM ? norm_factor(c->input, c->length, combine_slots(SUM, c->slots)) : 1;
}

// Returns the column's factor, with the power of two that was divided out to fit it into the halves' range. A thread
// keeps HELD steps in registers while that is found, and reads any others again.
INLINE float store_halves(const PackArgs *a, Env env, Column *column, u32 index, u32 kept_index) {
    const u32 unit = PACKING == PACK_LINES ? QUARTER_LENGTH : TILE_LENGTH,
              steps = divide_up(column->length, unit) * (unit / 16),
              own = group_index() % PIECES * THREADS + thread_index();
    ColumnRun runs[HELD * 4];
    float held[HELD][16], v[16], top = 0;
    UNROLLED(i, HELD * 4) load_column_run(column, run_start(own + i / 4 * THREADS, i % 4), 4, &runs[i]);
    find_moments(env, column, runs, HELD * 4, 4);
    UNROLLED(i, HELD * 4) norm_run(column, &runs[i], 4, held[i / 4] + i % 4 * 4);
    UNROLLED(i, HELD * 16) top = fmax(top, fabs(held[i / 16][i % 16]));
    UNROLLED(i, PIECES > 1 ? 4 * PIECES : 0) {
        ColumnRun run;
        load_column_run(column, 4 * (i * THREADS + thread_index()), 4, &run);
        UNROLLED(j, 4) top = fmax(top, fabs(run.x[j]));
    }
    for (u32 n = own + HELD * THREADS; PIECES == 1 && n < steps; n += THREADS) {
        read_step(column, n, v);
        UNROLLED(i, 16) top = fmax(top, fabs(v[i]));
    }
    if (NORM == RMS_NORM) fill_slots(env, SUM, column->slots, column->squares);
    const float scale = half_range_scale(reduce_group(env, MAXIMUM, column->slots + 2 * WARPS, top));
    const float inverse = inverse_power_of_two(scale), rms = rms_factor(column);
    UNROLLED(n, HELD) store_step(a, env, index, own + n * THREADS, held[n], inverse, own + n * THREADS < steps);
    for (u32 first = HELD * THREADS; PIECES == 1 && first < steps; first += THREADS) {
        read_step(column, first + own, v);
        store_step(a, env, index, first + own, v, inverse, first + own < steps);
    }
    UNROLLED(i, KEEPS_INPUT ? HELD * 4 : 0)
        keep_four(env, column, kept_index, runs[i].first, held[i / 4] + i % 4 * 4, rms);
    if (KEEPS_INPUT) keep_column(env, *column, kept_index, HELD * 16 * THREADS, rms);
    return scale * rms;
}

INLINE float store_plainly(Env env, Column *column, GLOBAL u8 *records, u32 kept_index) {
    store_records(env, column, 1, 0, records);
    if (NORM == RMS_NORM) fill_slots(env, SUM, column->slots, column->squares), group_barrier();
    if (KEEPS_INPUT) keep_column(env, *column, kept_index, 0, rms_factor(column));
    return rms_factor(column);
}

// The cache has lost these by now, and the product's own loads will soon queue up for the memory.
INLINE void prefetch_norm(const Input *input, Env env) {
    for (u32 i = 16 * thread_index(); group_index() == 0 && i < input->length; i += 16 * THREADS) {
        if (GAIN) prefetch_line(at(env, input->gain) + 4 * i);
        if (BIAS) prefetch_line(at(env, input->bias) + 4 * i);
    }
}

INLINE void run(const PackArgs *a, Env env) {
    LOCAL float *slots = (LOCAL float *)env.shared;
    const u32 length = a->input.length, n = group_index() / PIECES;
    const Place place = row_place(n, a->extent);
    u32 index = n / a->extent[1] * a->packed.batch_columns + place.i[1];
    Column column = open_column(env, &a->input, length, place, slots);
    prefetch_norm(&a->input, env);
    work_out((size_t)column.x), work_out(index);
    await_predecessor(env);
    if (SORTED) index = ((GLOBAL const u32 *)at(env, a->column_of_pair))[n];

    const u64 record = (u64)index * divide_up(length, TILE_LENGTH);
    const float factor = PACKING < PACK_HALVES
                             ? store_plainly(env, &column, at(env, a->packed.values) + record * RECORD_BYTES, n)
                             : store_halves(a, env, &column, index, n);
    if (thread_index() == 0) ((GLOBAL float *)at(env, a->packed.factors))[index] = factor;
}

KERNEL(PackArgs, run)
