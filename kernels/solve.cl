// Solves lower triangular systems by substitution. A thread has one right-hand side, and holds BLOCK of its unknowns at
// a time. It reads the earlier ones back from the result. The matrix passes through shared memory in square blocks.
#include "args/solve.h"
#include "common/place.h"

#define BLOCK SOLVED_BLOCK

INLINE GLOBAL float *entry(Env env, const Operand *operand, Place place, u32 column, u32 row) {
    place.i[0] = column, place.i[1] = row;
    return (GLOBAL float *)element_at(env, operand, place);
}

// Past the end, the last row stands in.
INLINE void load_block(const SolveArgs *a, Env env, const Operand *operand, Place place, u32 side, u32 first,
                       float *v) {
    UNROLLED(i, BLOCK) v[i] = *entry(env, operand, place, side, min(first + i, a->extent[1] - 1));
}

INLINE void stage_block(const SolveArgs *a, Env env, Place place, u32 first_column, u32 first_row, LOCAL float *block) {
    float v[BLOCK * BLOCK / THREADS];
    UNROLLED(n, BLOCK * BLOCK / THREADS) {
        const u32 row = min(first_row + (n * THREADS + thread_index()) / BLOCK, a->extent[1] - 1);
        v[n] = *entry(env, &a->matrix, place, min(first_column + thread_index() % BLOCK, row), row);
    }
    group_barrier();
    UNROLLED(n, BLOCK * BLOCK / THREADS) block[n * THREADS + thread_index()] = v[n];
    group_barrier();
}

INLINE void run(const SolveArgs *a, Env env) {
    const u32 shares = divide_up(a->extent[0], THREADS), system = group_index() / shares, size = a->extent[1];
    const u32 own = group_index() % shares * THREADS + thread_index(), side = min(own, a->extent[0] - 1);
    const Place place = make_place(0, 0, system % a->extent[2], system / a->extent[2]);
    LOCAL float *block = (LOCAL float *)env.shared;
    await_predecessor(env);

    for (u32 first = 0; first < size; first += BLOCK) {
        float x[BLOCK] = {0}, known[BLOCK] = {0};
        if (own == side) load_block(a, env, &a->sides, place, side, first, x);
        for (u32 earlier = 0; earlier < first; earlier += BLOCK) {
            if (own == side) load_block(a, env, &a->result, place, side, earlier, known);
            stage_block(a, env, place, earlier, first, block);
            UNROLLED(n, BLOCK * BLOCK) x[n / BLOCK] = fma(-block[n], known[n % BLOCK], x[n / BLOCK]);
        }
        stage_block(a, env, place, first, first, block);
        UNROLLED(i, BLOCK) {
            UNROLLED(k, BLOCK) {
                if (k < i) x[i] = fma(-block[i * BLOCK + k], x[k], x[i]);
            }
            x[i] /= block[i * BLOCK + i];
        }
        UNROLLED(i, BLOCK) {
            if (own == side && first + i < size) *entry(env, &a->result, place, side, first + i) = x[i];
        }
    }
}

KERNEL(SolveArgs, run)
