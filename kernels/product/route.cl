// Sorts the pairs of slot and token by expert, into whole tiles of columns, in one work-group.
// Pairs with no expert form a last set. A pair's column depends on timing, but its result does not.
#include "args/product.h"
#include "common/place.h"

INLINE u32 expert_of(const RouteArgs *a, Env env, u32 n) {
    const u32 id = *(GLOBAL const u32 *)row_at(env, &a->routes.ids, 0, n % a->slots, n / a->slots);
    return min(id, a->routes.experts);
}

INLINE void run(const RouteArgs *a, Env env) {
    const u32 sets = a->routes.experts + 1, pairs = a->slots * a->tokens;
    LOCAL u32 *counts = (LOCAL u32 *)env.shared, *next_column = counts + sets;
    GLOBAL u32 *pair_of_column = (GLOBAL u32 *)at(env, a->routes.pair_of_column);
    for (u32 e = thread_index(); e < sets; e += THREADS) counts[e] = 0;
    await_predecessor(env);
    group_barrier();
    for (u32 first = thread_index(); first < pairs; first += 4 * THREADS) {
        u32 experts[4]; // loaded together, or they would take turns
        UNROLLED(i, 4) experts[i] = expert_of(a, env, min(first + i * THREADS, pairs - 1));
        UNROLLED(i, 4) {
            if (first + i * THREADS < pairs) atomic_inc(counts + experts[i]);
        }
    }
    group_barrier();

    for (u32 e = thread_index(); e < sets; e += THREADS) {
        u32 first = 0;
        for (u32 before = 0; before < e; before++) first += divide_up(counts[before], WIDTH);
        const u32 end = first + divide_up(counts[e], WIDTH);
        next_column[e] = first * WIDTH;
        for (u32 tile = first; tile < end; tile++)
            ((GLOBAL i32 *)at(env, a->routes.expert_of_tile))[tile] = e + 1 < sets ? (i32)e : -1;
        for (u32 column = first * WIDTH + counts[e]; column < end * WIDTH; column++)
            pair_of_column[column] = 0xffffffffu;
        if (e + 1 == sets) *(GLOBAL u32 *)at(env, a->routes.tile_count) = end;
    }
    group_barrier();
    for (u32 n = thread_index(); n < pairs; n += THREADS) {
        const u32 column = atomic_inc(next_column + expert_of(a, env, n));
        ((GLOBAL u32 *)at(env, a->routes.column_of_pair))[n] = column;
        pair_of_column[column] = n % a->slots | n / a->slots << PAIR_TOKEN_SHIFT;
    }
}

KERNEL(RouteArgs, run)
