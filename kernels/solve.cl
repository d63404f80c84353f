// Solves lower triangular systems by substitution. A thread has one right-hand side, and holds BLOCK of its unknowns at
// a time. It reads the earlier ones back from the result.
#include "args/solve.h"
#include "common/place.h"

#define BLOCK 16

INLINE GLOBAL float *entry(Env env, const Operand *operand, Place place, u32 column, u32 row) {
    place.i[0] = column, place.i[1] = row;
    return (GLOBAL float *)element_at(env, operand, place);
}

INLINE void run(const SolveArgs *a, Env env) {
    const u32 shares = divide_up(a->extent[0], THREADS), system = group_index() / shares, size = a->extent[1];
    const u32 side = group_index() % shares * THREADS + thread_index();
    const Place place = make_place(0, 0, system % a->extent[2], system / a->extent[2]);
    await_predecessor(env);

    // Past the end, the last row stands in.
    for (u32 first = 0; first < size && side < a->extent[0]; first += BLOCK) {
        float x[BLOCK];
        UNROLLED(i, BLOCK) x[i] = *entry(env, &a->sides, place, side, min(first + i, size - 1));
        _Pragma("unroll 4") for (u32 k = 0; k < first; k++) {
            const float known = *entry(env, &a->result, place, side, k);
            UNROLLED(i, BLOCK) x[i] = fma(-*entry(env, &a->matrix, place, k, min(first + i, size - 1)), known, x[i]);
        }
        UNROLLED(i, BLOCK) {
            const u32 row = min(first + i, size - 1);
            UNROLLED(k, BLOCK) {
                if (k < i) x[i] = fma(-*entry(env, &a->matrix, place, min(first + k, row), row), x[k], x[i]);
            }
            x[i] /= *entry(env, &a->matrix, place, row, row);
        }
        UNROLLED(i, BLOCK) {
            if (first + i < size) *entry(env, &a->result, place, side, first + i) = x[i];
        }
    }
}

KERNEL(SolveArgs, run)
