// Unfolds an image: each value under a patch becomes a channel. The image has neighbouring positions adjacent and the
// result neighbouring channels, so a work-group turns a tile of both in shared memory.
#include "patches/patch.h"

#define PITCH (TILE + 1)
#define PASSES (TILE / WARPS)
#define LANE_SPAN (TILE / 32) // two, for HALF_PAIRS

INLINE Share share_of(const PatchArgs *a, Env env, u32 n, bool is_channel) {
    Point point = {{n % PATCH_WIDTH, n / PATCH_WIDTH % PATCH_HEIGHT, n / (PATCH_WIDTH * PATCH_HEIGHT) % PATCH_DEPTH,
                    n / (PATCH_WIDTH * PATCH_HEIGHT * PATCH_DEPTH), 0}};
    if (!is_channel) point = nth_point(&a->result, n, AXIS_BATCH);
    Share share = {point.i[AXIS_CHANNEL] * a->image.stride[AXIS_CHANNEL] +
                   point.i[AXIS_BATCH] * a->image.stride[AXIS_BATCH]};
    UNROLLED(d, AXES) {
        share.i[d] = is_channel ? point.i[d] * a->dilation[d] : point.i[d] * a->step[d] - a->pad[d];
        share.offset += (u64)(i64)(i32)share.i[d] * a->image.stride[d];
    }
    return share;
}

// A lane stores LANE_SPAN adjacent channels, whose rows lie 32 apart so that lanes meet different banks.
INLINE u32 channel_in_row(u32 row) { return row % 32 * LANE_SPAN + row / 32; }

INLINE void run(const PatchArgs *a, Env env) {
    LOCAL Share *shares = (LOCAL Share *)env.shared; // of the tile's columns, and then of its rows
    LOCAL float *tile = (LOCAL float *)(shares + 2 * TILE);
    const u32 channels = a->result.extent[AXIS_CHANNEL], across = divide_up(channels, TILE);
    const u32 first_channel = group_index() % across * TILE, first_position = group_index() / across * TILE;
    const u32 lane = lane_index(), warp = thread_index() / 32, own = thread_index() % TILE;
    if (thread_index() < TILE) shares[own] = share_of(a, env, min(first_position + own, a->count - 1), false);
    else if (thread_index() < 2 * TILE)
        shares[TILE + own] = share_of(a, env, min(first_channel + channel_in_row(own), channels - 1), true);
    group_barrier();
    await_predecessor(env);

    float v[PASSES][LANE_SPAN];
    UNROLLED(n, PASSES) {
        UNROLLED(i, LANE_SPAN) {
            LOCAL const Share *position = shares + 32 * i + lane, *channel = shares + TILE + n * WARPS + warp;
            GLOBAL const u8 *from = at(env, a->image.at) + (position->offset + channel->offset);
            bool inside = true;
            UNROLLED(d, AXES) inside &= position->i[d] + channel->i[d] < a->image.extent[d];
            v[n][i] = inside ? load_dense(IMAGE_FORMAT, from) : 0;
        }
    }
    UNROLLED(n, PASSES) {
        UNROLLED(i, LANE_SPAN) tile[(n * WARPS + warp) * PITCH + 32 * i + lane] = v[n][i];
    }
    group_barrier();

    const u32 channel = first_channel + channel_in_row(lane), bytes = shape_of(RESULT_FORMAT).bytes;
    GLOBAL u8 *to = at(env, a->result.at) + ((u64)(first_position + warp) * channels + channel) * bytes;
    UNROLLED(n, PASSES) {
        LOCAL const float *values = tile + lane * PITCH + n * WARPS + warp;
        const bool exists = first_position + n * WARPS + warp < a->count;
        const u32 pair = to_halves(values[0], values[32 * PITCH]);
        if (HALF_PAIRS && exists && channel < channels) *(GLOBAL u32 *)to = pair;
        UNROLLED(i, HALF_PAIRS ? 0 : LANE_SPAN) {
            if (exists && channel + i < channels) store_dense(RESULT_FORMAT, to + i * bytes, values[32 * i * PITCH]);
        }
        to += (u64)WARPS * channels * bytes;
    }
}

KERNEL(PatchArgs, run)
