// Ends a wgmma_attention whose keys were split. A work-group takes 128 elements of one row, and its warps the splits.
#include "attention/merge.h"

INLINE void run(const AttentionArgs *a, Env env) {
    const u32 quads = VALUE_SIZE / 4, slices = divide_up(quads, 32), n = group_index() / slices,
              rows = a->tokens * GROUP;
    const u32 own_quad = group_index() % slices * 32 + lane_index(), quad = min(own_quad, quads - 1);
    const Work w = {n / rows / a->key_heads, n / rows % a->key_heads};
    LOCAL float4 *of_warps = (LOCAL float4 *)env.shared;
    const u32 warp = thread_index() / 32, count = (a->splits + WARPS - 1 - warp) / WARPS;
    await_predecessor(env);
    Partial p = merge_parts((GLOBAL const float4 *)split_row_at(a, env, &w, n % rows, warp), WARPS * PARTIAL_FLOATS / 4,
                            count, quad);
    of_warps[thread_index()] = p.sums, of_warps[THREADS + thread_index()] = make_float4(p.top, p.total, 0.0f, 0.0f);
    group_barrier();
    if (thread_index() >= 32 || own_quad >= quads) return;
    UNROLLED(i, WARPS - 1) p = merge(p, of_warps[32 * (i + 1) + lane_index()], of_warps[THREADS + 32 * (i + 1)]);
    store_result(a, env, &w, n % rows, 4 * quad, p);
}

KERNEL(AttentionArgs, run)
