// Running sums along rows. A work-group has one piece of a row. If a row has several, a launch that stores only their
// TOTALS comes first.
#include "args/scan.h"
#include "common/place.h"
#include "common/reduce.h"

// Of `v` over the threads before this one. Nothing is subtracted, so an infinity spoils only what follows it.
INLINE float sum_before(Env env, LOCAL float *slots, float v) {
    float before = 0;
    UNROLLED(i, 5) {
        const float other = across(env, v, 1u << i);
        if (lane_index() >> i & 1) before += other;
        v += other;
    }
    if (lane_index() == 0) slots[thread_index() / 32] = v;
    group_barrier();
    UNROLLED(warp, WARPS) before += warp < thread_index() / 32 ? slots[warp] : 0;
    return before;
}

INLINE void run(const ScanArgs *a, Env env) {
    LOCAL float *slots = (LOCAL float *)env.shared;
    const u32 piece = group_index() % a->pieces, first = (piece * THREADS + thread_index()) * SCAN_RUN;
    const Place place = row_place(group_index() / a->pieces, a->extent);
    GLOBAL const u8 *source = element_at(env, &a->source, place);
    GLOBAL u8 *result = element_at(env, &a->result, place);
    GLOBAL float *totals = (GLOBAL float *)at(env, a->totals) + (group_index() - piece);
    await_predecessor(env);

    float sums[SCAN_RUN], total = 0;
    UNROLLED(i, SCAN_RUN) {
        if (first + i < a->extent[0]) total += *(GLOBAL const float *)(source + (first + i) * a->source.stride[0]);
        sums[i] = total;
    }
    if (TOTALS) {
        total = reduce_group(env, SUM, slots, total);
        if (thread_index() == 0) totals[piece] = total;
        return;
    }
    float earlier = 0;
    for (u32 i = thread_index(); i < piece; i += THREADS) earlier += totals[i];
    const float before = reduce_group(env, SUM, slots, earlier) + sum_before(env, slots + WARPS, total);
    UNROLLED(i, SCAN_RUN) {
        if (first + i < a->extent[0]) *(GLOBAL float *)(result + (first + i) * a->result.stride[0]) = before + sums[i];
    }
}

KERNEL(ScanArgs, run)
