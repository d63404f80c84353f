// Unfolds an image: each value under a patch becomes a channel. The image has neighbouring positions adjacent and the
// result neighbouring channels, so a work-group turns a tile of both in shared memory.
#include "patches/patch.h"

#define PITCH (TILE + 1)
#define PASSES (TILE / WARPS)
#define LANE_SPAN (TILE / 32)

INLINE Point tap_of(u32 channel) {
    const Point tap = {{channel % PATCH_WIDTH, channel / PATCH_WIDTH % PATCH_HEIGHT,
                        channel / (PATCH_WIDTH * PATCH_HEIGHT) % PATCH_DEPTH,
                        channel / (PATCH_WIDTH * PATCH_HEIGHT * PATCH_DEPTH), 0}};
    return tap;
}

INLINE void run(const PatchArgs *a, Env env) {
    LOCAL float *tile = (LOCAL float *)env.shared;
    const u32 channels = a->result.extent[AXIS_CHANNEL], across = divide_up(channels, TILE);
    const u32 first_channel = group_index() % across * TILE, first_position = group_index() / across * TILE;
    const u32 lane = lane_index(), warp = thread_index() / 32;
    Point points[LANE_SPAN];
    UNROLLED(i, LANE_SPAN)
        points[i] = nth_point(&a->result, min(first_position + 32 * i + lane, a->count - 1), AXIS_BATCH);
    await_predecessor(env);

    float v[PASSES][LANE_SPAN] = {{0}};
    UNROLLED(n, PASSES) {
        const Point tap = tap_of(min(first_channel + n * WARPS + warp, channels - 1));
        UNROLLED(i, LANE_SPAN) load_tap(a, env, points[i], tap, tap.i[AXIS_CHANNEL], &v[n][i]);
    }
    UNROLLED(n, PASSES) {
        UNROLLED(i, LANE_SPAN) tile[(n * WARPS + warp) * PITCH + 32 * i + lane] = v[n][i];
    }
    group_barrier();
    UNROLLED(n, PASSES) {
        const u32 position = first_position + n * WARPS + warp;
        GLOBAL u8 *row = at(env, a->result.at) + (u64)position * channels * shape_of(RESULT_FORMAT).bytes;
        UNROLLED(i, LANE_SPAN) {
            const u32 channel = first_channel + 32 * i + lane;
            if (position < a->count && channel < channels)
                store_dense(RESULT_FORMAT, row + (u64)channel * shape_of(RESULT_FORMAT).bytes,
                            tile[(32 * i + lane) * PITCH + n * WARPS + warp]);
        }
    }
}

KERNEL(PatchArgs, run)
