// Ops that make each result from one channel of a patch: folding, pooling and depthwise convolution.
// A thread has one result. Neighbouring threads have neighbouring channels if CHANNELS_FIRST, else positions.
#include "patches/patch.h"

INLINE Point own_point(const Volume *result, u32 n) {
    const u32 channels = result->extent[AXIS_CHANNEL];
    Point point = nth_point(result, CHANNELS_FIRST ? n / channels : n, AXIS_BATCH);
    point.i[AXIS_CHANNEL] = (CHANNELS_FIRST ? n : point.i[AXIS_BATCH]) % channels;
    if (!CHANNELS_FIRST) point.i[AXIS_BATCH] /= channels;
    return point;
}

INLINE float reduce_patch(const PatchArgs *a, Env env, Point point) {
    const u32 channel = point.i[AXIS_CHANNEL], size = patch_size(a);
    float total = KIND == PATCH_MAXIMUM ? -3.40282347e38f : 0;
    u32 inside = 0;
    Point tap = {{0, 0, 0, channel, 0}};
    for (tap.i[1] = 0; tap.i[1] < (AXES > 1 ? a->weights.extent[1] : 1); tap.i[1]++) {
        _Pragma("unroll 4") for (tap.i[0] = 0; tap.i[0] < a->weights.extent[0]; tap.i[0]++) {
            float v;
            if (!load_tap(a, env, point, tap, KIND == PATCH_FOLD ? channel * size + tap.i[0] : channel, &v)) continue;
            if (KIND == PATCH_DEPTHWISE) v *= load_dense(WEIGHT_FORMAT, point_at(env, &a->weights, tap));
            total = KIND == PATCH_MAXIMUM ? fmax(total, v) : total + v;
            inside++;
        }
    }
    return KIND == PATCH_MEAN          ? total / (float)size
           : KIND == PATCH_INSIDE_MEAN ? total / (float)max(inside, 1u)
                                       : total;
}

INLINE void run(const PatchArgs *a, Env env) {
    const u32 n = group_index() * THREADS + thread_index();
    const Point point = own_point(&a->result, n);
    await_predecessor(env);
    if (n >= a->count) return;
    store_dense(RESULT_FORMAT, point_at(env, &a->result, point), reduce_patch(a, env, point));
}

KERNEL(PatchArgs, run)
