// Sorts by ranking: a thread counts what goes before its own value. Equal values keep their order.
// The first pass compares all pairs in a span. That is quadratic, but has no dependent rounds, which suits the short
// rows of expert routers. For long rows, passes that MERGE follow, and count by bisecting the other runs of their span.
#include "args/sort.h"
#include "common/order.h"
#include "common/place.h"

INLINE void store_ranked(const SortArgs *a, GLOBAL u8 *row, u32 run, u32 rank, u64 entry) {
    if (rank >= a->kept) return;
    if (LAST) ((GLOBAL u32 *)row)[rank] = (u32)entry;
    else ((GLOBAL u64 *)row)[run * min(a->span, a->kept) + rank] = entry;
}

// A work-group lies within one span.
INLINE void rank_values(const SortArgs *a, Env env, GLOBAL const float *row, u32 own, GLOBAL u8 *result) {
    LOCAL u32 *keys = (LOCAL u32 *)env.shared;
    const u32 run = LAST ? 0 : own / a->span, end = min(a->extent[0], (run + 1) * a->span);
    const u32 key = order_key(row[min(own, end - 1)], DESCENDING);
    u32 rank = 0;
    for (u32 first = run * a->span; first < end; first += THREADS) {
        group_barrier();
        keys[thread_index()] = order_key(row[min(first + thread_index(), end - 1)], DESCENDING);
        group_barrier();
        const u32 count = min((u32)THREADS, end - first);
        _Pragma("unroll 8") for (u32 i = 0; i < count; i++) rank += goes_before(keys[i], first + i, key, own);
    }
    if (own < end) store_ranked(a, result, run, rank, (u64)key << 32 | own);
}

INLINE u32 run_length(const SortArgs *a, u32 run) {
    const u64 start = (u64)run * a->source_span;
    return start < a->extent[0] ? min(a->extent[0] - (u32)start, min(a->source_span, a->kept)) : 0;
}

// The bisections advance together, so that their loads overlap.
INLINE void rank_entries(const SortArgs *a, GLOBAL const u64 *row, u32 own, GLOBAL u8 *result) {
    const u32 room = min(a->source_span, a->kept), run = own / room / MERGED_RUNS;
    if (own % room >= run_length(a, own / room)) return;
    const u64 entry = row[own];
    u32 before[MERGED_RUNS] = {0}, rank = 0;
    for (u32 step = 0x80000000u >> clz(room); step; step /= 2) {
        UNROLLED(i, MERGED_RUNS) {
            const u32 other = run * MERGED_RUNS + i, tried = before[i] + step;
            if (tried <= run_length(a, other) && row[other * room + tried - 1] < entry) before[i] = tried;
        }
    }
    UNROLLED(i, MERGED_RUNS) rank += before[i];
    store_ranked(a, result, run, rank, entry);
}

INLINE void run(const SortArgs *a, Env env) {
    const Place place = row_place(group_index() / a->shares, a->extent);
    const u32 own = group_index() % a->shares * THREADS + thread_index();
    GLOBAL const u8 *source = element_at(env, &a->source, place);
    GLOBAL u8 *result = element_at(env, &a->result, place);
    await_predecessor(env);
    if (MERGE) rank_entries(a, (GLOBAL const u64 *)source, own, result);
    else rank_values(a, env, (GLOBAL const float *)source, own, result);
}

KERNEL(SortArgs, run)
