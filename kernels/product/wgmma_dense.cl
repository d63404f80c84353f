// Products of dense weights with many columns on Hopper. Both operands are multiplied where the copy engine put them.
// A slab of weights shares the slot number and the signals of the input's slab.
#include "args/dense_product.h"
#include "product/wgmma_work.h"

#define TEAM_SLABS (STAGE_TILES / 4)

INLINE u32 team_slab(Env env, u32 slot, u32 n) { return shared_address(weights_slot(env, slot, 4 * n)); }

// A lane for each team's slab.
INLINE void stream_weights(const ProductArgs *a, Env env, const SlabMap *maps) {
    if (ROUTED) await_predecessor(env);
    const u32 across = column_tiles(a, env), lane = lane_index();
    Ring ring = {0, 0};
    for (u32 n = group_index(); n < item_count(a, across); n += group_count()) {
        const Item item = item_at(a, env, across, n);
        const BandId id = warp_band(a, &item, lane / BANDS * 4, lane % BANDS);
        const uint2 batch = weights_batch(a, item.batch);
        for (u32 slab = TILE_SLABS * item.first; slab < slab_end(a, &item); slab++, advance_ring(&ring, DEPTH)) {
            await_signal(input_free(env, ring.slot), ring.lap ^ 1);
            if (lane < TEAM_SLABS)
                copy_slab(team_slab(env, ring.slot, lane), maps + id.matrix,
                          make_uint4(slab * SLAB_LENGTH, id.index * BAND_ROWS, batch.x, batch.y), TEAM_ROWS,
                          input_full(env, ring.slot), across == 1);
            warp_barrier();
        }
    }
}

// Lanes have the sums of rows g and g + 8. Neighbours exchange some, so that each has two adjacent rows to store.
// Returns the first of these.
INLINE u32 pair_rows(Env env, float sums[BANDS][WIDTH / 2]) {
    const bool odd = lane_index() & 4;
    UNROLLED(i, BANDS * WIDTH / 4) {
        float *upper = sums[i / (WIDTH / 4)] + i % (WIDTH / 4) / 2 * 4 + i % 2, *lower = upper + 2;
        const float other = across(env, odd ? *upper : *lower, 4);
        *upper = odd ? other : *upper, *lower = odd ? *lower : other;
    }
    return lane_index() / 8 * 2 + (odd ? 8 : 0);
}

INLINE void multiply_item(const ProductArgs *a, Env env, u32 format, const Item *item, u32 warp, Rings *rings) {
    float sums[BANDS][WIDTH / 2] = {{0}};
    pin_sums(sums);
    _Pragma("unroll 1") for (u32 slab = TILE_SLABS * item->first; slab < slab_end(a, item); slab++) {
        const u32 slot = rings->input.slot;
        await_signal(input_full(env, slot), rings->input.lap);
        open_multiplies();
        UNROLLED(i, 4 * BANDS) {
            start_shared_multiply(SINGLES ? ADD_SINGLES : ADD_SHARED, sums[i % BANDS],
                                  lines_at(team_slab(env, slot, warp / 4 * BANDS + i % BANDS), i / BANDS * 32),
                                  lines_at(input_slot(env, slot), i / BANDS * 32), WIDTH);
        }
        close_multiplies();
        await_older_multiplies();
        free_input(env, rings->previous, slab > TILE_SLABS * item->first);
        rings->previous = slot;
        advance_ring(&rings->input, INPUT_DEPTH);
    }
    const Columns columns = load_columns(a, env, item);
    finish_multiplies(env, item, rings, sums);
    store_sums(a, env, format, item, &columns, warp, pair_rows(env, sums), sums, 0);
}

INLINE void run(const DenseProductArgs *a, Env env) { take_items(&a->product, env, a->maps, 1 + TEAM_SLABS); }

KERNEL(DenseProductArgs, run)
