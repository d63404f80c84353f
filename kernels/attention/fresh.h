// A FRESH launch has one token, and prepares its heads itself.
#include "attention/head.h"
#include "attention/staged.h"
#if STAGED_BLOCKS
#include "formats/quantize.h"
#endif

// In shared memory, ahead of the partial results. Queries are padded to fall into different banks.
typedef struct {
    uint4 queries[GROUP][KEY_CHUNKS * 4 + 4];
    uint4 key[KEY_CHUNKS * 4], value[VALUE_CHUNKS * 8];
    float2 turns[KEY_CHUNKS * 16];
    float ranges[(GROUP + 3) / 4 * 4];
#if STAGED_BLOCKS
    float unrounded[2][LARGEST_TILE_HEAD]; // while `key` and `value` are made, which are then in the caches' formats
#endif
} Fresh;

INLINE void store_halves(LOCAL uint4 *to, const Head *head, u32 size, float factor) {
    UNROLLED(i, 2 * HEAD_PAIRS) {
        if (head->element[i] < size) ((LOCAL u16 *)to)[head->element[i]] = (u16)to_halves(head->v[i] * factor, 0);
    }
}

// By one warp. The launch itself must see the values as they are in the cache.
INLINE void store_fresh_blocks(u32 side, const Head *head, GLOBAL u8 *cached, LOCAL Fresh *fresh) {
#if STAGED_BLOCKS
    const u32 format = side ? VALUE_FORMAT : KEY_FORMAT, size = side ? VALUE_SIZE : KEY_SIZE, lane = lane_index();
    float *values = fresh->unrounded[side], v[32];
    u8 *blocks = (u8 *)(side ? fresh->value : fresh->key);
    UNROLLED(i, 2 * HEAD_PAIRS) {
        if (head->element[i] < size) values[head->element[i]] = head->v[i];
    }
    warp_barrier();
    if (32 * lane < size) {
        UNROLLED(i, 32) v[i] = values[32 * lane + i];
        quantize_block(format, blocks + lane * shape_of(format).bytes, v);
    }
    warp_barrier();
    UNROLLED(n, divide_up(head_bytes(side), 32)) {
        if (cached && 32 * n + lane < head_bytes(side)) cached[32 * n + lane] = blocks[32 * n + lane];
    }
#endif
}

// The last two warps take the key and the value, and the others the queries. Every split has its own copy; the first
// one also writes the cache.
INLINE void prepare_fresh(const AttentionArgs *a, Env env, const Work *w, u32 warp, const i64 *rows,
                          LOCAL Fresh *fresh) {
    const u32 teams = 32 / HEAD_LANES;
    for (u32 first = teams * warp; first < GROUP && warp < WARPS - 2; first += teams * (WARPS - 2)) {
        const u32 row = first + lane_index() / HEAD_LANES;
        const Head head =
            prepare_head(env, &a->fresh, 0, make_place(0, row_head(w, row), 0, 0), row < GROUP, fresh->turns);
        float largest = 0;
        UNROLLED(i, 2 * HEAD_PAIRS) largest = fmax(largest, fabs(head.v[i]));
        const float range = half_range_scale(reduce_lanes(env, MAXIMUM, HEAD_LANES, largest));
        store_halves(fresh->queries[row], &head, KEY_SIZE, inverse_power_of_two(range));
        if (row < GROUP && lane_index() % HEAD_LANES == 0) fresh->ranges[row] = range;
    }
    SPECIALIZED(side, 2) {
        if (warp != WARPS - 2 + side) continue;
        const Place place = make_place(0, w->key_head, 0, 0);
        const Head head = prepare_head(env, &a->fresh, 1 + side, place, lane_index() < HEAD_LANES, fresh->turns);
        const bool writes = w->split == 0 && w->first_row == 0;
        if (is_dense(side ? VALUE_FORMAT : KEY_FORMAT)) {
            store_halves(side ? fresh->value : fresh->key, &head, side ? VALUE_SIZE : KEY_SIZE, 1);
            if (writes) store_head(env, &a->fresh, 1 + side, place, rows[side], &head);
        } else {
            GLOBAL u8 *cached = row_at(env, &a->fresh.jobs[1 + side].result, w->key_head, (u32)rows[side], 0);
            store_fresh_blocks(side, &head, writes ? cached : 0, fresh);
        }
    }
    group_barrier();
}
