// Products with many columns on Hopper. A work-group stays on its multiprocessor and takes items in turn.
// One warp streams slabs of the input, and others the weights, each into a ring in shared memory. The rest turn weights
// into fragments in registers while their previous fragments are multiplied. A stage of weights is a tile for each band
// if they are repacked, and a slab if they are dense. Blocks in the file's layout are read where they are.
#include "prelude/wgmma.h"
#include "product/tile_work.h"

#define SLAB_BYTES (WIDTH * IMAGE_ROW)
#define STAGE_TILES (MULTIPLIERS * BANDS)
#define ROW_COPIERS 3 // warps
#define SIGNALS (INPUT_DEPTH * SLAB_BYTES + DEPTH * STAGE_TILES * SLOT_BYTES)

INLINE Signal input_full(Env env, u32 slot) { return shared_address(env.shared) + SIGNALS + 16 * slot; }
INLINE Signal input_free(Env env, u32 slot) { return input_full(env, slot) + 8; }
INLINE Signal weights_full(Env env, u32 slot) { return input_full(env, INPUT_DEPTH + slot); }
INLINE Signal weights_free(Env env, u32 slot) { return input_free(env, INPUT_DEPTH + slot); }
INLINE u32 input_slot(Env env, u32 slot) { return shared_address(env.shared) + slot * SLAB_BYTES; }

INLINE u8 *weights_slot(Env env, u32 slot, u32 tile) {
    return env.shared + INPUT_DEPTH * SLAB_BYTES + (slot * STAGE_TILES + tile) * SLOT_BYTES;
}

// A lane for each tile of a stage.
INLINE void stream_tiles(const ProductArgs *a, Env env) {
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
            if (lane < STAGE_TILES)
                bulk_copy(shared_address(weights_slot(env, ring.slot, lane)), start + 4 * k * quarter_bytes,
                          quarters_from(k * TILE_LENGTH, product_length(a)) * quarter_bytes,
                          weights_full(env, ring.slot), across == 1 || ROUTED);
            warp_barrier();
        }
    }
}

// A lane finds each band, and then eight lanes copy each row's slab.
INLINE void stream_rows(const ProductArgs *a, Env env, u32 copier) {
    if (ROUTED) await_predecessor(env);
    const u32 across = column_tiles(a, env), lane = lane_index();
    Ring ring = {0, 0};
    for (u32 n = group_index(); n < item_count(a, across); n += group_count()) {
        const Item item = item_at(a, env, across, n);
        const Band own = band_at(a, env, warp_band(a, &item, lane / BANDS, lane % BANDS), item.batch);
        for (u32 slab = 4 * item.first; slab < 4 * item.last; slab++, advance_ring(&ring, DEPTH)) {
            const u32 first = slab * QUARTER_LENGTH + lane % 8 * 8;
            const bool exists = first < product_length(a);
            await_signal(weights_free(env, ring.slot), ring.lap ^ 1);
            _Pragma("unroll 1") for (u32 tile = copier; tile < STAGE_TILES; tile += ROW_COPIERS) {
                const u64 start = (u64)word_from_lane(env, (u64)own.start >> 32, tile) << 32 |
                                  word_from_lane(env, (u64)own.start, tile);
                const Band band = {(const u8 *)start + (exists ? 2 * first : 0),
                                   word_from_lane(env, own.row_bytes, tile), word_from_lane(env, own.last_row, tile)};
                UNROLLED(i, 4) {
                    const u32 row = 4 * i + lane / 8,
                              place = row / 2 * DENSE_PAIR_PITCH + row % 2 * IMAGE_ROW + lane % 8 * 16;
                    start_copy(shared_address(weights_slot(env, ring.slot, tile)) + place, band_row(band, row), exists);
                }
            }
            arrive_after_copies(weights_full(env, ring.slot));
        }
    }
}

INLINE void stream_input(const ProductArgs *a, Env env) {
    await_predecessor(env);
    const u32 across = column_tiles(a, env);
    Ring ring = {0, 0};
    for (u32 n = group_index(); n < item_count(a, across); n += group_count()) {
        const Item item = item_at(a, env, across, n);
        for (u32 slab = 4 * item.first; slab < 4 * item.last; slab++, advance_ring(&ring, INPUT_DEPTH)) {
            await_signal(input_free(env, ring.slot), ring.lap ^ 1);
            bulk_copy(input_slot(env, ring.slot), slab_at(env, &a->packed, slab) + item.column * IMAGE_ROW, SLAB_BYTES,
                      input_full(env, ring.slot), false);
        }
    }
}

typedef struct {
    Ring input, weights;
    u32 previous; // the input slot that the multiplies in flight read
} Rings;

INLINE void pin_sums(float sums[BANDS][WIDTH / 2]) {
    UNROLLED(i, BANDS * WIDTH / 2) pin_float(&sums[i / (WIDTH / 2)][i % (WIDTH / 2)]);
}

// STEPS_AHEAD steps become fragments while as many earlier ones are multiplied.
INLINE void multiply_slab(Env env, u32 format, const Slab *slabs, const HalfScales *scales, u32 part, bool first_slab,
                          Rings *rings, float sums[BANDS][WIDTH / 2]) {
    UNROLLED(round, 4 / STEPS_AHEAD) {
        u32 fragments[STEPS_AHEAD * BANDS][4];
        UNROLLED(i, STEPS_AHEAD * BANDS) {
            make_fragment(format, &slabs[i % BANDS], &scales[i % BANDS], 4 * part + round * STEPS_AHEAD + i / BANDS,
                          fragments[i]);
            // Plain moves into a fragment would be put off until the multiplies run, and stall them.
            UNROLLED(j, DENSE ? 4 : 0) fragments[i][j] = subtract_halves(fragments[i][j], 0);
            UNROLLED(j, 4) pin_word(&fragments[i][j]);
        }
        if (round == 0) await_signal(input_full(env, rings->input.slot), rings->input.lap);
        open_multiplies();
        UNROLLED(i, STEPS_AHEAD * BANDS) {
            start_multiply(ADD_COLUMNS, sums[i % BANDS], fragments[i],
                           input_slot(env, rings->input.slot) + 32 * (round * STEPS_AHEAD + i / BANDS), WIDTH);
        }
        close_multiplies();
        if ((DENSE || (TILED && part == 3)) && round == 4 / STEPS_AHEAD - 1) {
            arrive(weights_free(env, rings->weights.slot), lane_index() == 0);
            advance_ring(&rings->weights, DEPTH);
        }
        await_older_multiplies();
        if (round == 0) arrive(input_free(env, rings->previous), lane_index() == 0 && !first_slab);
    }
    rings->previous = rings->input.slot;
    advance_ring(&rings->input, INPUT_DEPTH);
}

INLINE Slab take_dense_slab(Env env, u32 format, const Rings *rings, u32 tile) {
    const u8 *rows = weights_slot(env, rings->weights.slot, tile) + lane_index() / 4 * DENSE_PAIR_PITCH;
    const Strip strip = {{rows, rows + IMAGE_ROW}, 0, QUARTER_LENGTH, lane_index() / 4, lane_index() % 4};
    return load_slab(format, strip, 0);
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
            if (DENSE) await_signal(weights_full(env, rings->weights.slot), rings->weights.lap);
            UNROLLED(b, BANDS)
                slabs[b] =
                    DENSE ? take_dense_slab(env, format, rings, warp * BANDS + b) : load_slab(format, strips[b], part);
            multiply_slab(env, format, slabs, scales, part, part == 0 && k == item->first, rings, sums);
        }
    }
    await_all_multiplies();
    pin_sums(sums);
    arrive(input_free(env, rings->previous), lane_index() == 0 && item->first < item->last);
    store_sums(a, env, item, warp, sums, largest);
}

INLINE void run(const ProductArgs *a, Env env) {
    const u32 warp = warp_index(env);
    if (thread_index() < INPUT_DEPTH + DEPTH) {
        init_signal(input_full(env, thread_index()), thread_index() < INPUT_DEPTH ? 1
                                                     : DENSE                      ? 32 * ROW_COPIERS
                                                                                  : STAGE_TILES);
        init_signal(input_free(env, thread_index()), MULTIPLIERS);
        publish_shared();
    }
    group_barrier();

    if (warp >= MULTIPLIERS) {
#if CLAIMED_REGISTERS
        yield_registers(40);
#endif
        if (warp == MULTIPLIERS && lane_index() == 0) stream_input(a, env);
        if (warp > MULTIPLIERS && DENSE) stream_rows(a, env, warp - MULTIPLIERS - 1);
        if (warp == MULTIPLIERS + 1 && TILED) stream_tiles(a, env);
    } else {
#if CLAIMED_REGISTERS
        claim_registers(CLAIMED_REGISTERS);
#endif
        await_predecessor(env);
        const u32 across = column_tiles(a, env);
        Rings rings = {{0, 0}, {0, 0}, 0};
        for (u32 n = group_index(); n < item_count(a, across); n += group_count()) {
            const Item item = item_at(a, env, across, n);
            FOR_EACH_FORMAT(format, warp_band(a, &item, warp, 0).matrix)
                multiply_item(a, env, format, &item, warp, &rings);
        }
    }
}

KERNEL(ProductArgs, run)
