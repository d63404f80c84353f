// Packs a product's input in a launch of its own, a work-group for each column.
#define RECORDS GLOBAL
#include "product/image.h"
#include "product/input.h"

// A thread takes sixteen values at a time: those of one step, or two chunks of a line.
INLINE void read_step(Column *column, u32 n, float *v) {
    UNROLLED(t, 4) {
        const u32 first = PACKING == PACK_LINES ? n / 2 * 32 + t / 2 * 16 + n % 2 * 8 + t % 2 * 4
                                                : n / 16 * TILE_LENGTH + step_weight(DENSE_ORDER, n % 16, t);
        read_column(column, first, 4, v + 4 * t);
    }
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

// Returns the power of two that was divided out to fit the column into the halves' range. A thread keeps HELD steps in
// registers while that is found, and reads any others again.
INLINE float store_halves(const PackArgs *a, Env env, Column *column, u32 index, LOCAL float *slots) {
    const u32 unit = PACKING == PACK_LINES ? QUARTER_LENGTH : TILE_LENGTH,
              steps = divide_up(column->length, unit) * (unit / 16), own = thread_index();
    float held[HELD][16], v[16], top = 0;
    UNROLLED(n, HELD) read_step(column, own + n * THREADS, held[n]);
    UNROLLED(i, HELD * 16) top = fmax(top, fabs(held[i / 16][i % 16]));
    for (u32 n = own + HELD * THREADS; n < steps; n += THREADS) {
        read_step(column, n, v);
        UNROLLED(i, 16) top = fmax(top, fabs(v[i]));
    }
    const float scale = half_range_scale(reduce_group(env, MAXIMUM, slots, top)), inverse = inverse_power_of_two(scale);
    UNROLLED(n, HELD) store_step(a, env, index, own + n * THREADS, held[n], inverse, own + n * THREADS < steps);
    Column again = *column;
    for (u32 first = HELD * THREADS; first < steps; first += THREADS) {
        read_step(&again, first + own, v);
        store_step(a, env, index, first + own, v, inverse, first + own < steps);
    }
    return scale;
}

INLINE void run(const PackArgs *a, Env env) {
    LOCAL float *slots = (LOCAL float *)env.shared;
    const Place place = row_place(group_index(), a->extent);
    u32 index = group_index() / a->extent[1] * a->packed.batch_columns + place.i[1];
    await_predecessor(env);
    if (SORTED) index = ((GLOBAL const u32 *)at(env, a->column_of_pair))[group_index()];

    Column column = open_column(env, &a->input, a->input.length, place, slots);
    float factor = 1;
    if (PACKING == PACK_BYTES || PACKING == PACK_FLOATS)
        store_records(env, &column, 1, 0,
                      at(env, a->packed.values) + (u64)index * divide_up(column.length, TILE_LENGTH) * RECORD_BYTES);
    else factor = store_halves(a, env, &column, index, slots + 2 * WARPS);
    const float rms =
        NORM == RMS_NORM ? norm_factor(&a->input, column.length, reduce_group(env, SUM, slots, column.squares)) : 1;
    if (thread_index() == 0) ((GLOBAL float *)at(env, a->packed.factors))[index] = factor * rms;
    if (KEEPS_INPUT) keep_column(env, &a->input, column, group_index(), rms);
}

KERNEL(PackArgs, run)
