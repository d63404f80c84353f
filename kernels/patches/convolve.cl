// Convolution, as a product of the weights with patches that are never written out. A work-group has TILE positions by
// TILE output channels, and passes TILE_DEPTH taps at a time through shared memory. A thread sums SHARE by SHARE
// results.
#include "patches/patch.h"

#define SIDE 16 // threads along each side of the tile
#define SHARE (TILE / SIDE)
#define PITCH (TILE + 1) // so that the weights, which are stored down columns, meet different banks

// Neighbouring threads read neighbouring positions of the image, and neighbouring taps of the weights.
INLINE void load_tiles(const PatchArgs *a, Env env, u32 first_tap, Point position, u32 first_channel,
                       LOCAL float *patches, LOCAL float *weights) {
    const u32 channels = a->image.extent[AXIS_CHANNEL];
    Point weight = nth_point(&a->weights, first_tap + thread_index() % TILE_DEPTH, AXIS_CHANNEL);
    UNROLLED(i, TILE * TILE_DEPTH / THREADS) {
        const u32 n = i * THREADS + thread_index();
        const Point tap = nth_point(&a->weights, first_tap + n / TILE, AXIS_CHANNEL);
        float v = 0;
        if (tap.i[AXIS_CHANNEL] < channels && position.i[AXIS_BATCH] < a->result.extent[AXIS_BATCH])
            load_tap(a, env, position, tap, tap.i[AXIS_CHANNEL], &v);
        patches[n / TILE * PITCH + n % TILE] = v;

        weight.i[AXIS_BATCH] = first_channel + n / TILE_DEPTH;
        const bool exists = weight.i[AXIS_CHANNEL] < channels && weight.i[AXIS_BATCH] < a->result.extent[AXIS_CHANNEL];
        weights[n % TILE_DEPTH * PITCH + n / TILE_DEPTH] =
            exists ? load_dense(WEIGHT_FORMAT, point_at(env, &a->weights, weight)) : 0;
    }
}

INLINE void run(const PatchArgs *a, Env env) {
    LOCAL float *patches = (LOCAL float *)env.shared, *weights = patches + TILE_DEPTH * PITCH;
    const u32 tiles = divide_up(a->count, TILE), taps = patch_size(a) * a->image.extent[AXIS_CHANNEL];
    const u32 first_position = group_index() % tiles * TILE, first_channel = group_index() / tiles * TILE;
    const u32 column = thread_index() % SIDE, row = thread_index() / SIDE;
    const Point loaded = nth_point(&a->result, first_position + thread_index() % TILE, AXIS_BATCH);
    float sums[SHARE][SHARE] = {{0}};
    await_predecessor(env);
    for (u32 first_tap = 0; first_tap < taps; first_tap += TILE_DEPTH) {
        load_tiles(a, env, first_tap, loaded, first_channel, patches, weights);
        group_barrier();
        UNROLLED(k, TILE_DEPTH)
            UNROLLED(i, SHARE)
                UNROLLED(j, SHARE) {
                    sums[i][j] =
                        fma(patches[k * PITCH + i * SIDE + column], weights[k * PITCH + j * SIDE + row], sums[i][j]);
                }
        group_barrier();
    }
    UNROLLED(i, SHARE) {
        const u32 position = first_position + i * SIDE + column;
        Point point = nth_point(&a->result, position, AXIS_BATCH);
        UNROLLED(j, SHARE) {
            point.i[AXIS_CHANNEL] = first_channel + j * SIDE + row;
            if (position < a->count && point.i[AXIS_CHANNEL] < a->result.extent[AXIS_CHANNEL])
                store_dense(RESULT_FORMAT, point_at(env, &a->result, point), sums[i][j]);
        }
    }
}

KERNEL(PatchArgs, run)
