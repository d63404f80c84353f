// Bounds a product's activated results: none exceeds x times its column's largest input, plus y. Each work-group leaves
// the x and y of some rows. The weights stay in the cache for the product.
#include "args/reach.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

#define RUNS_AT_ONCE 4

INLINE float sum_magnitudes(const ReachArgs *a, Env env, u32 row) {
    float sum = 0;
    for (u32 first = 8 * lane_index(); first < a->length; first += RUNS_AT_ONCE * 256) {
        float w[RUNS_AT_ONCE][8];
        UNROLLED(n, RUNS_AT_ONCE)
            load_padded_run(FORMAT_F16, true, row_at(env, &a->weights, row, 0, 0), first + 256 * n, a->length, 8, w[n]);
        UNROLLED(i, RUNS_AT_ONCE * 8) sum += fabs(w[i / 8][i % 8]);
    }
    return reduce_lanes(env, SUM, 32, sum);
}

INLINE void run(const ReachArgs *a, Env env) {
    LOCAL float *slots = (LOCAL float *)env.shared;
    float x = 0, y = 0;
    for (u32 row = warp_index(env) * REACH_GROUPS + group_index(); row < a->rows; row += REACH_GROUPS * WARPS) {
        const float bias = BIAS ? ((GLOBAL const float *)at(env, a->bias))[row] : 0;
        x = fmax(x, sum_magnitudes(a, env, row));
        y = fmax(y, fmax(bias, fmin(-bias, 1.0f))); // no activation goes below -1
    }
    const float2 reach =
        make_float2(reduce_group(env, MAXIMUM, slots, x), reduce_group(env, MAXIMUM, slots + WARPS, y));
    await_predecessor(env);
    if (thread_index() == 0) ((GLOBAL float2 *)at(env, a->reaches))[group_index()] = reach;
}

KERNEL(ReachArgs, run)
