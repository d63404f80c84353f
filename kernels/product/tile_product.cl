// Products with many columns, on any device with a tile multiply. A work-group takes one item. Its warps read their
// weights directly and share the input, a tile's length at a time, through shared memory.
#include "product/tile_work.h"

#define SLAB_BYTES (WIDTH * IMAGE_ROW)

INLINE void multiply_tile(Env env, u32 format, const Strip *strips, float sums[BANDS][WIDTH / 2], float *largest) {
    HalfScales scales[BANDS];
    UNROLLED(b, BANDS) scales[b] = load_half_scales(format, strips[b], largest);
    UNROLLED(part, 4) {
        LOCAL const u8 *x = env.shared + part * SLAB_BYTES;
        Slab slabs[BANDS];
        UNROLLED(b, BANDS) slabs[b] = load_slab(format, strips[b], part);
        UNROLLED(step, 4) {
            u32 fragments[BANDS][4];
            UNROLLED(b, BANDS) make_fragment(format, &slabs[b], &scales[b], 4 * part + step, fragments[b]);
            UNROLLED(j, WIDTH / 16) {
                const u32 lane = lane_index();
                const uint4 two = load_fragments(env, x + j * 16 * IMAGE_ROW +
                                                          chunk_offset(lane / 16 * 8 + lane % 8, step, lane / 8 % 2));
                UNROLLED(b, BANDS) multiply_fragments(env, sums[b] + 8 * j, fragments[b], two.x, two.y);
                UNROLLED(b, BANDS) multiply_fragments(env, sums[b] + 8 * j + 4, fragments[b], two.z, two.w);
            }
        }
    }
}

INLINE void run(const ProductArgs *a, Env env) {
    await_predecessor(env);
    const u32 across = column_tiles(a, env), warp = warp_index(env);
    if (group_index() >= item_count(a, across)) return;
    const Item item = item_at(a, env, across, group_index());
    Band bands[BANDS];
    UNROLLED(b, BANDS) bands[b] = band_at(a, env, warp_band(a, &item, warp, b), item.batch);

    float sums[BANDS][WIDTH / 2] = {{0}}, largest = 0;
    for (u32 k = item.first; k < item.last; k++) {
        group_barrier();
        UNROLLED(n, 4 * SLAB_BYTES / 16 / THREADS) {
            const u32 i = n * THREADS + thread_index();
            GLOBAL const u8 *slab = slab_at(env, &a->packed, 4 * k + i / (SLAB_BYTES / 16)) + item.column * IMAGE_ROW;
            ((LOCAL uint4 *)env.shared)[i] = ((GLOBAL const uint4 *)slab)[i % (SLAB_BYTES / 16)];
        }
        group_barrier();
        FOR_EACH_FORMAT(format, warp_band(a, &item, warp, 0).matrix) {
            Strip strips[BANDS];
            UNROLLED(b, BANDS) strips[b] = strip_at(a, format, bands[b], k, lane_index());
            multiply_tile(env, format, strips, sums, &largest);
        }
    }
    const Columns columns = load_columns(a, env, &item);
    store_sums(a, env, FORMAT_NONE, &item, &columns, warp, lane_index() / 4 * 2, sums, largest);
}

KERNEL(ProductArgs, run)
