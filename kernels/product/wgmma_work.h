// What the two Hopper products share. A work-group stays on its multiprocessor and takes items in turn. One warp
// streams slabs of the input, and one the weights, into rings in shared memory; the MULTIPLIERS before them multiply.
// The cache cannot feed the multiplies, so the work-groups of a CLUSTER have the same columns and share their input.
#include "prelude/wgmma.h"
#include "product/tile_work.h"

#define SLAB_BYTES (WIDTH * IMAGE_ROW)
#define SINGLES (FORMAT_0 == FORMAT_F32)
#define MAPPED_INPUT (SINGLES || UNPACKED)
#define SLAB_LENGTH (SINGLES ? 32 : 64)
#define TILE_SLABS (TILE_LENGTH / SLAB_LENGTH)
#define STAGE_TILES (MULTIPLIERS * BANDS)
#define SIGNALS (INPUT_DEPTH * SLAB_BYTES + DEPTH * STAGE_TILES * SLOT_BYTES)

INLINE Signal input_full(Env env, u32 slot) { return shared_address(env.shared) + SIGNALS + 16 * slot; }
INLINE Signal input_free(Env env, u32 slot) { return input_full(env, slot) + 8; }
INLINE Signal weights_full(Env env, u32 slot) { return input_full(env, INPUT_DEPTH + slot); }
INLINE Signal weights_free(Env env, u32 slot) { return input_free(env, INPUT_DEPTH + slot); }
INLINE u32 input_slot(Env env, u32 slot) { return shared_address(env.shared) + slot * SLAB_BYTES; }

INLINE u8 *weights_slot(Env env, u32 slot, u32 tile) {
    return env.shared + INPUT_DEPTH * SLAB_BYTES + (slot * STAGE_TILES + tile) * SLOT_BYTES;
}

// Every slab of a tile has some of its block weights. Dense ones fill the slabs in order.
INLINE u32 slab_end(const ProductArgs *a, const Item *item) {
    return DENSE ? min(TILE_SLABS * item->last, divide_up(product_length(a), SLAB_LENGTH)) : TILE_SLABS * item->last;
}

// These columns need no image: the copy engine finds them by their `map`.
INLINE void copy_input(const ProductArgs *a, Env env, const SlabMap *map, const Item *item, u32 slab, u32 slot) {
    const u32 to = input_slot(env, slot), member = group_index() % CLUSTER;
    const Signal full = input_full(env, slot);
    if (MAPPED_INPUT) {
        const Place place = ROUTED ? make_place(0, item->column, 0, 0) : item->batch;
        const uint4 first =
            make_uint4(slab * SLAB_LENGTH, place.i[1] + member * (WIDTH / CLUSTER), place.i[2], place.i[3]);
        if (CLUSTER == 1) copy_slab(to, map, first, WIDTH, full, false);
        else copy_slab_together(to, map, first, WIDTH, full, member, CLUSTER);
    } else {
        const u8 *from = slab_at(env, &a->packed, slab) + item->column * IMAGE_ROW;
        if (CLUSTER == 1) bulk_copy(to, from, SLAB_BYTES, full, false);
        else copy_together(to, from, SLAB_BYTES, full, member, CLUSTER);
    }
}

INLINE void stream_input(const ProductArgs *a, Env env, const SlabMap *map) {
    await_predecessor(env);
    const u32 across = column_tiles(a, env);
    Ring ring = {0, 0};
    for (u32 n = group_index(); n < item_count(a, across); n += group_count()) {
        const Item item = item_at(a, env, across, n);
        for (u32 slab = TILE_SLABS * item.first; slab < slab_end(a, &item); slab++, advance_ring(&ring, INPUT_DEPTH)) {
            await_signal(input_free(env, ring.slot), ring.lap ^ 1);
            copy_input(a, env, map, &item, slab, ring.slot);
        }
    }

    // The signals must outlast the other members' arrivals.
    ROLLED(i, CLUSTER > 1 ? INPUT_DEPTH : 0)
        await_signal(input_free(env, ring.slot), ring.lap ^ 1), advance_ring(&ring, INPUT_DEPTH);
}

INLINE void free_input(Env env, u32 slot, bool used) {
    if (CLUSTER == 1) arrive(input_free(env, slot), used && lane_index() == 0);
    else arrive_at(lane_index(), input_free(env, slot), used && lane_index() < CLUSTER);
}

typedef struct {
    Ring input, weights;
    u32 previous; // the input slot that the multiplies in flight read
} Rings;

INLINE void pin_sums(float sums[BANDS][WIDTH / 2]) {
    UNROLLED(i, BANDS * WIDTH / 2) pin_float(&sums[i / (WIDTH / 2)][i % (WIDTH / 2)]);
}

INLINE void finish_multiplies(Env env, const Item *item, const Rings *rings, float sums[BANDS][WIDTH / 2]) {
    await_all_multiplies();
    pin_sums(sums);
    free_input(env, rings->previous, item->first < item->last);
}

// Each kernel has its own.
INLINE void stream_weights(const ProductArgs *a, Env env, const SlabMap *maps);
INLINE void multiply_item(const ProductArgs *a, Env env, u32 format, const Item *item, u32 warp, Rings *rings);

// So many copies fill a slot of the input.
INLINE void take_items(const ProductArgs *a, Env env, const SlabMap *maps, u32 input_copies) {
    const u32 warp = warp_index(env);
    if (thread_index() < INPUT_DEPTH + DEPTH) {
        init_signal(input_full(env, thread_index()), thread_index() < INPUT_DEPTH ? input_copies : STAGE_TILES);
        init_signal(input_free(env, thread_index()), MULTIPLIERS * (thread_index() < INPUT_DEPTH ? CLUSTER : 1));
        publish_shared();
    }
    if (CLUSTER > 1) cluster_barrier();
    else group_barrier();

    if (warp >= MULTIPLIERS) {
#if CLAIMED_REGISTERS
        yield_registers(40);
#endif
        if (warp == MULTIPLIERS && lane_index() == 0) stream_input(a, env, MAPPED_INPUT ? maps + MAX_MATRICES : 0);
        if (warp == MULTIPLIERS + 1 && DEPTH) stream_weights(a, env, maps);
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
