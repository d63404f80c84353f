// Solves lower triangular systems by substitution. A warp has one right-hand side, and each of its lanes HELD unknowns.
#include "args/solve.h"
#include "common/place.h"
#include "common/reduce.h"

INLINE GLOBAL float *entry(Env env, const Operand *operand, Place place, u32 column, u32 row) {
    place.i[0] = column, place.i[1] = row;
    return (GLOBAL float *)element_at(env, operand, place);
}

INLINE void run(const SolveArgs *a, Env env) {
    const u32 shares = divide_up(a->extent[0], WARPS), system = group_index() / shares, size = a->extent[1];
    const u32 side = group_index() % shares * WARPS + thread_index() / 32, lane = lane_index();
    const Place place = make_place(0, 0, system % a->extent[2], system / a->extent[2]);
    const bool exists = side < a->extent[0];
    await_predecessor(env);

    float x[HELD]; // the right-hand side, until it is solved
    UNROLLED(n, HELD) x[n] = exists && 32 * n + lane < size ? *entry(env, &a->sides, place, side, 32 * n + lane) : 0;
    UNROLLED(n, HELD) {
        const u32 own = 32 * n + lane;
        const float diagonal = own < size ? *entry(env, &a->matrix, place, own, own) : 1;
        for (u32 row = 32 * n; row < min(32 * n + 32, size); row++) {
            float known = 0;
            UNROLLED(k, HELD) {
                const u32 column = 32 * k + lane;
                if (k <= n && column < row) known = fma(*entry(env, &a->matrix, place, column, row), x[k], known);
            }
            known = reduce_lanes(env, SUM, 32, known);
            if (row == own) x[n] = (x[n] - known) / diagonal;
        }
        if (exists && own < size) *entry(env, &a->result, place, side, own) = x[n];
    }
}

KERNEL(SolveArgs, run)
