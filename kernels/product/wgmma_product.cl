// Products of block weights with many columns on Hopper. Warps turn weights into fragments in registers while their
// previous fragments are multiplied. A stage of repacked weights is a tile for each band; blocks in the file's layout
// are read where they are.
#include "product/wgmma_work.h"

// A lane for each tile of a stage. The ring first fills two stages at a time, since a burst would delay the loads of
// the launch before.
INLINE void stream_weights(const ProductArgs *a, Env env, const SlabMap *maps) {
    if (ROUTED) await_predecessor(env);
    const u32 across = column_tiles(a, env), lane = lane_index();
    Ring ring = {0, 0};
    for (u32 n = group_index(); n < item_count(a, across); n += group_count()) {
        const Item item = item_at(a, env, across, n);
        const BandId id = warp_band(a, &item, lane / BANDS, lane % BANDS);
        const u8 *start = band_at(a, env, id, item.batch).start;
        u32 quarter_bytes = 0;
        FOR_EACH_FORMAT(format, id.matrix) quarter_bytes = tile_bytes(format, 4) / 4;
        for (u32 k = item.first; k < item.last; k++, advance_ring(&ring, DEPTH)) {
            await_signal(weights_free(env, ring.slot), ring.lap ^ 1);
            if (!ROUTED && n == group_index() && k - item.first < DEPTH && ring.slot >= 2)
                await_signal(weights_full(env, ring.slot - 2), 0);
            if (lane < STAGE_TILES)
                bulk_copy(shared_address(weights_slot(env, ring.slot, lane)), start + 4 * k * quarter_bytes,
                          quarters_from(k * TILE_LENGTH, product_length(a)) * quarter_bytes,
                          weights_full(env, ring.slot), across == 1 || ROUTED);
            warp_barrier();
        }
    }
}

// STEPS_AHEAD steps become fragments while as many earlier ones are multiplied.
INLINE void multiply_slab(Env env, u32 format, const Slab *slabs, const HalfScales *scales, u32 part, bool first_slab,
                          Rings *rings, float sums[BANDS][WIDTH / 2]) {
    UNROLLED(round, 4 / STEPS_AHEAD) {
        u32 fragments[STEPS_AHEAD * BANDS][4];
        UNROLLED(i, STEPS_AHEAD * BANDS) {
            make_fragment(format, &slabs[i % BANDS], &scales[i % BANDS], 4 * part + round * STEPS_AHEAD + i / BANDS,
                          fragments[i]);
            UNROLLED(j, 4) pin_word(&fragments[i][j]);
        }
        if (round == 0) await_signal(input_full(env, rings->input.slot), rings->input.lap);
        open_multiplies();
        UNROLLED(i, STEPS_AHEAD * BANDS) {
            start_multiply(sums[i % BANDS], fragments[i],
                           lines_at(input_slot(env, rings->input.slot), 32 * (round * STEPS_AHEAD + i / BANDS)), WIDTH);
        }
        close_multiplies();
        if (TILED && part == 3 && round == 4 / STEPS_AHEAD - 1) {
            warp_barrier(); // one lane arrives for all
            arrive(weights_free(env, rings->weights.slot), lane_index() == 0);
            advance_ring(&rings->weights, DEPTH);
        }
        await_older_multiplies();
        if (round == 0) free_input(env, rings->previous, !first_slab);
    }
    rings->previous = rings->input.slot;
    advance_ring(&rings->input, INPUT_DEPTH);
}

INLINE void multiply_item(const ProductArgs *a, Env env, u32 format, const Item *item, u32 warp, Rings *rings) {
    float sums[BANDS][WIDTH / 2] = {{0}}, largest = 0;
    Strip strips[BANDS];
    UNROLLED(b, BANDS)
        strips[b] = strip_at(a, format, band_at(a, env, warp_band(a, item, warp, b), item->batch), 0, lane_index());
    pin_sums(sums);
    _Pragma("unroll 1") for (u32 k = item->first; k < item->last; k++) {
        HalfScales scales[BANDS];
        if (TILED) await_signal(weights_full(env, rings->weights.slot), rings->weights.lap);
        UNROLLED(b, BANDS) {
            if (TILED) strips[b].at[0] = weights_slot(env, rings->weights.slot, warp * BANDS + b);
            strips[b].first = k * TILE_LENGTH;
            scales[b] = load_half_scales(format, strips[b], &largest);
        }
        UNROLLED(part, 4) {
            Slab slabs[BANDS];
            UNROLLED(b, BANDS) slabs[b] = load_slab(format, strips[b], part);
            multiply_slab(env, format, slabs, scales, part, part == 0 && k == item->first, rings, sums);
        }
    }
    finish_multiplies(env, item, rings, sums);
    const Columns columns = load_columns(a, env, item);
    store_sums(a, env, format, item, &columns, warp, lane_index() / 4 * 2, sums, largest);
}

INLINE void run(const ProductArgs *a, Env env) { take_items(a, env, 0, 1); }

KERNEL(ProductArgs, run)
