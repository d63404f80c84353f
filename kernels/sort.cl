// Sorts rows by ranking: a thread counts the values that go before its own. Quadratic, but without dependent rounds,
// which suits the short rows of expert routers. Equal values keep their order.
#include "args/sort.h"
#include "common/order.h"
#include "common/place.h"

INLINE void run(const SortArgs *a, Env env) {
    LOCAL u32 *keys = (LOCAL u32 *)env.shared;
    const Place place = row_place(group_index() / a->shares, a->extent);
    const u32 length = a->extent[0], own = group_index() % a->shares * THREADS + thread_index();
    GLOBAL const float *row = (GLOBAL const float *)element_at(env, &a->source, place);
    await_predecessor(env);
    const u32 key = order_key(row[min(own, length - 1)], DESCENDING);
    u32 rank = 0;
    for (u32 first = 0; first < length; first += THREADS) {
        group_barrier();
        keys[thread_index()] = order_key(row[min(first + thread_index(), length - 1)], DESCENDING);
        group_barrier();
        _Pragma("unroll 8") for (u32 i = 0; i < min((u32)THREADS, length - first); i++) rank +=
            goes_before(keys[i], first + i, key, own);
    }
    if (own < length && rank < a->kept) ((GLOBAL u32 *)element_at(env, &a->result, place))[rank] = own;
}

KERNEL(SortArgs, run)
