// Ops that make each result from one channel of a patch: folding, pooling and depthwise convolution.
// A thread has RUN results, one above the other. Neighbouring threads have neighbouring channels if CHANNELS_FIRST,
// else positions. A small patch has its size compiled in. If it SLIDES a row at a time, a value serves several results.
#include "patches/patch.h"

#if PATCH_WIDTH
#define FOR_EACH_TAP(x, y)                                                                                             \
    SPECIALIZED(y, PATCH_HEIGHT + (SLIDES ? RUN - 1 : 0))                                                              \
        SPECIALIZED(x, PATCH_WIDTH)
#else
#define FOR_EACH_TAP(x, y)                                                                                             \
    ROLLED(y, a->weights.extent[1]) _Pragma("unroll 2") for (u32 x = 0; x < a->weights.extent[0]; x++)
#endif

INLINE Point own_point(Volume result, u32 n) {
    const u32 channels = result.extent[AXIS_CHANNEL];
    result.extent[AXIS_HEIGHT] = divide_up(result.extent[AXIS_HEIGHT], RUN);
    Point point = nth_point(&result, CHANNELS_FIRST ? n / channels : n, AXIS_BATCH);
    point.i[AXIS_HEIGHT] *= RUN;
    point.i[AXIS_CHANNEL] = (CHANNELS_FIRST ? n : point.i[AXIS_BATCH]) % channels;
    if (!CHANNELS_FIRST) point.i[AXIS_BATCH] /= channels;
    return point;
}

INLINE Point above(Point point, u32 rows) {
    point.i[AXIS_HEIGHT] += rows;
    return point;
}

INLINE void run(const PatchArgs *a, Env env) {
    const u32 n = group_index() * THREADS + thread_index(), size = patch_size(a);
    const Point point = own_point(a->result, n);
    await_predecessor(env);
    if (n >= a->count) return;

    const u32 channel = point.i[AXIS_CHANNEL];
    const float nothing = KIND == PATCH_MAXIMUM ? -3.40282347e38f : 0;
    float totals[RUN];
    u32 inside[RUN];
    UNROLLED(r, RUN) totals[r] = nothing, inside[r] = 0;
    FOR_EACH_TAP(x, y) {
        float v = nothing;
        bool found = false;
        UNROLLED(r, RUN) {
            const Point reached = {{x, y, 0, channel, 0}}, tap = {{x, SLIDES ? y - r : y, 0, channel, 0}};
            if (!SLIDES || !r) {
                v = nothing;
                found =
                    load_tap(a, env, above(point, r), reached, KIND == PATCH_FOLD ? channel * size + x : channel, &v);
            }
            if (SLIDES && y - r >= PATCH_HEIGHT) continue;
            const float weight =
                KIND == PATCH_DEPTHWISE ? load_dense(WEIGHT_FORMAT, point_at(env, &a->weights, tap)) : 1;
            totals[r] = KIND == PATCH_MAXIMUM ? fmax(totals[r], v) : fma(v, weight, totals[r]), inside[r] += found;
        }
    }
    UNROLLED(r, RUN) {
        const u32 count = KIND == PATCH_MEAN ? size : KIND == PATCH_INSIDE_MEAN ? max(inside[r], 1u) : 1;
        if (point.i[AXIS_HEIGHT] + r < a->result.extent[AXIS_HEIGHT])
            store_dense(RESULT_FORMAT, point_at(env, &a->result, above(point, r)), totals[r] / (float)count);
    }
}

KERNEL(PatchArgs, run)
