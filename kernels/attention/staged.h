// A head's row of blocks is too short and too ill aligned to load well into registers. So a warp copies the 16-byte
// chunks that hold a step's keys and values into its slot in shared memory, and converts them from there.
#include "attention/work.h"

INLINE u32 head_bytes(u32 side) {
    const BlockShape shape = shape_of(side ? VALUE_FORMAT : KEY_FORMAT);
    return (side ? VALUE_SIZE : KEY_SIZE) / shape.weights * shape.bytes;
}

#if STAGED_BLOCKS

#define SLOT_BYTES (KEYS_PER_STEP * (KEY_PITCH + VALUE_PITCH))

INLINE u8 *staged_row(u8 *slot, u32 side, u32 key) {
    return slot + (side ? KEYS_PER_STEP * KEY_PITCH + key * VALUE_PITCH : key * KEY_PITCH);
}

// Where the head's rows start in their first chunk.
INLINE u32 head_skew(const Work *w, u32 side) { return w->key_head * head_bytes(side) % 16; }

// Once the warp has converted the side's last step. Also for no step, since await_rows counts the requests.
INLINE void request_rows(const AttentionArgs *a, Env env, const Work *w, u32 side, u32 step, u8 *slot) {
    const Operand *cache = side ? &a->values : &a->keys;
    const u32 chunks = (side ? VALUE_PITCH : KEY_PITCH) / 16, lane = lane_index();
    const u32 used = chunks - (head_bytes(side) % 32 == 0),
              rows = used > 16  ? 1
                     : used > 8 ? 2
                                : 4,
              lanes = 32 / rows; // at a time, and for each
    const u8 *from = row_at(env, cache, step * KEYS_PER_STEP + lane / lanes, w->key_head, w->sequence) -
                     head_skew(w, side) + lane % lanes * 16;
    const u32 to = shared_address(staged_row(slot, side, lane / lanes)) + lane % lanes * 16;
    warp_barrier();
    if (step != NO_STEP && lane % lanes * 16 < head_skew(w, side) + head_bytes(side)) {
        UNROLLED(i, KEYS_PER_STEP / rows)
            start_copy(to + i * rows * chunks * 16, from, READ_ONCE), from += rows * cache->stride[1];
    }
    close_copies();
}

// Those of the request before the last.
INLINE void await_rows(void) { await_older_copies(), warp_barrier(); }

INLINE u8 *cached_row(const AttentionArgs *a, Env env, const Work *w, u32 side, u32 step, u32 key, u8 *slot) {
    return staged_row(slot, side, key) + head_skew(w, side);
}

#else

#define SLOT_BYTES 0

INLINE void request_rows(const AttentionArgs *a, Env env, const Work *w, u32 side, u32 step, LOCAL u8 *slot) {}
INLINE void await_rows(void) {}

INLINE GLOBAL const u8 *cached_row(const AttentionArgs *a, Env env, const Work *w, u32 side, u32 step, u32 key,
                                   LOCAL u8 *slot) {
    return row_at(env, side ? &a->values : &a->keys, min(step * KEYS_PER_STEP + key, a->key_count - 1), w->key_head,
                  w->sequence);
}

#endif
