// Packs a product's input in a launch of its own, a work-group for each column.
#define RECORDS GLOBAL
#include "product/image.h"
#include "product/input.h"

INLINE void read_step(Column *column, u32 n, float *v) {
    UNROLLED(t, 4) read_column(column, n / 16 * TILE_LENGTH + step_weight(DENSE_ORDER, n % 16, t), 4, v + 4 * t);
}

INLINE void store_step(const PackArgs *a, Env env, u32 index, u32 n, const float *v, float factor) {
    UNROLLED(t, PACKING == PACK_HALVES ? 4 : 0) {
        GLOBAL uint2 *record =
            (GLOBAL uint2 *)(at(env, a->packed.values) +
                             ((u64)index * divide_up(a->input.length, TILE_LENGTH) + n / 16) * HALF_RECORD);
        record[n % 16 / 2 * 8 + 2 * t + n % 2] = make_uint2(to_operands(v[4 * t] * factor, v[4 * t + 1] * factor),
                                                            to_operands(v[4 * t + 2] * factor, v[4 * t + 3] * factor));
    }
    UNROLLED(i, PACKING == PACK_IMAGE ? 2 : 0) {
        u32 w[4];
        UNROLLED(t, 4) w[t] = to_operands(v[4 * t + 2 * i] * factor, v[4 * t + 2 * i + 1] * factor);
        *(GLOBAL uint4 *)(slab_at(env, &a->packed, n / 4) + chunk_offset(index, n, i)) =
            make_uint4(w[0], w[1], w[2], w[3]);
    }
}

// Returns the power of two that was divided out to fit the column into the halves' range. A thread keeps HELD steps in
// registers while that is found, and reads any others again.
INLINE float store_halves(const PackArgs *a, Env env, Column *column, u32 index, LOCAL float *slots) {
    const u32 steps = divide_up(column->length, TILE_LENGTH) * 16, rest = thread_index() + HELD * THREADS;
    float held[HELD][16], v[16], top = 0;
    UNROLLED(n, HELD) read_step(column, thread_index() + n * THREADS, held[n]);
    UNROLLED(i, HELD * 16) top = fmax(top, fabs(held[i / 16][i % 16]));
    for (u32 n = rest; n < steps; n += THREADS) {
        read_step(column, n, v);
        UNROLLED(i, 16) top = fmax(top, fabs(v[i]));
    }
    const float scale = half_range_scale(reduce_group(env, MAXIMUM, slots, top)), inverse = inverse_power_of_two(scale);
    UNROLLED(n, HELD) {
        if (thread_index() + n * THREADS < steps)
            store_step(a, env, index, thread_index() + n * THREADS, held[n], inverse);
    }
    Column again = *column;
    for (u32 n = rest; n < steps; n += THREADS) {
        read_step(&again, n, v);
        store_step(a, env, index, n, v, inverse);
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
