// How attention with a tile multiply is cut. A row is one query. The GROUP heads that share a key head are consecutive
// rows, so that each key is read once for all of them. A warp holds OCTETS times eight rows.
#include "attention/softmax.h"

#define ROWS (8 * OCTETS)
#define KEY_CHUNKS ((KEY_SIZE + 31) / 32)
#define VALUE_CHUNKS ((VALUE_SIZE + 63) / 64)

typedef struct {
    u32 sequence, key_head, first_row, split, tile;
} Work;

INLINE Work find_work(const AttentionArgs *a, u32 warp) {
    Work w;
    w.tile = SPLIT ? group_index() / a->splits : group_index();
    w.split = SPLIT ? group_index() % a->splits : 0;
    w.key_head = w.tile % a->key_heads;
    w.sequence = w.tile / a->key_heads / a->row_tiles;
    const u32 row_tile =
        a->row_tiles - 1 - w.tile / a->key_heads % a->row_tiles; // under a causal mask the last take longest
    w.first_row = (SHARED_ROWS ? row_tile : row_tile * ROW_WARPS + warp) * ROWS;
    return w;
}

// For an even key and the next. A mask that SKIPS is aligned, and the same for all heads.
INLINE float2 mask_pair(const AttentionArgs *a, GLOBAL const u8 *row, u32 key) {
    if (!SKIPS) return make_float2(mask_value(a, row, key), mask_value(a, row, key + 1));
    const u32 pair = key < a->key_count ? load_u32(row + 2 * key) : 0xfc00fc00u;
    return make_float2(low_half(pair), high_half(pair));
}

INLINE bool row_exists(const AttentionArgs *a, u32 row) { return row < a->tokens * GROUP; }
INLINE u32 row_token(const AttentionArgs *a, u32 row) { return min(row / GROUP, a->tokens - 1); }

// Over `chunks` times eight keys, and every `step`-th token of so many rows: bits that are set if the mask differs from
// minus infinity, and from zero. The count of loads is fixed, so that they overlap.
INLINE uint2 survey_mask(const AttentionArgs *a, Env env, const Work *w, u32 rows, u32 first, u32 step, u32 key,
                         u32 chunks) {
    const u32 most_tokens = divide_up(rows, GROUP) + (rows % GROUP && GROUP % rows),
              last = row_token(a, w->first_row + rows - 1);
    const u32 loads = divide_up(most_tokens, step) * chunks, batch = min(loads, 16u);
    uint2 seen = make_uint2(0u, 0u);
    ROLLED(round, divide_up(loads, batch)) {
        uint4 masks[16];
        UNROLLED(i, batch) {
            const u32 token = min(row_token(a, w->first_row) + first + (round * batch + i) / chunks * step, last);
            masks[i] = ((GLOBAL const uint4 *)(mask_row(a, env, token, 0, w->sequence) + 2 * key))[i % chunks];
        }
        UNROLLED(i, 4 * batch)
            seen.x |= word_of(masks[i / 4], i % 4) ^ 0xfc00fc00u, seen.y |= word_of(masks[i / 4], i % 4);
    }
    return seen;
}

INLINE u32 row_head(const Work *w, u32 row) { return w->key_head * GROUP + row % GROUP; }
