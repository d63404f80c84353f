// Running sums along rows. A work-group has one piece of a row. If a row has several, a launch that stores only their
// TOTALS comes first. A piece has ROUNDS runs for each thread, which are vectors if they are ALIGNED.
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

INLINE void load_sums(const ScanArgs *a, GLOBAL const u8 *row, u32 first, float *sums) {
    const float4 run =
        ALIGNED && first < a->extent[0] ? ((GLOBAL const float4 *)row)[first / 4] : make_float4(0.0f, 0.0f, 0.0f, 0.0f);
    float total = 0;
    UNROLLED(i, SCAN_RUN) {
        if (ALIGNED) total += float_of(run, i);
        else if (first + i < a->extent[0]) total += *(GLOBAL const float *)(row + (first + i) * a->source.stride[0]);
        sums[i] = total;
    }
}

INLINE void store_sums(const ScanArgs *a, GLOBAL u8 *row, u32 first, float before, const float *sums) {
    if (ALIGNED && first < a->extent[0])
        ((GLOBAL float4 *)row)[first / 4] =
            make_float4(before + sums[0], before + sums[1], before + sums[2], before + sums[3]);
    UNROLLED(i, ALIGNED ? 0 : SCAN_RUN) {
        if (first + i < a->extent[0]) *(GLOBAL float *)(row + (first + i) * a->result.stride[0]) = before + sums[i];
    }
}

INLINE void run(const ScanArgs *a, Env env) {
    LOCAL float *slots = (LOCAL float *)env.shared;
    const u32 piece = group_index() % a->pieces, first = (piece * ROUNDS * THREADS + thread_index()) * SCAN_RUN;
    const Place place = row_place(group_index() / a->pieces, a->extent);
    GLOBAL float *totals = (GLOBAL float *)at(env, a->totals) + (group_index() - piece);
    await_predecessor(env);

    float sums[ROUNDS][SCAN_RUN], total = 0;
    UNROLLED(n, ROUNDS) load_sums(a, element_at(env, &a->source, place), first + n * THREADS * SCAN_RUN, sums[n]);
    UNROLLED(n, TOTALS ? ROUNDS : 0) total += sums[n][SCAN_RUN - 1];
    for (u32 i = thread_index(); !TOTALS && i < piece; i += THREADS) total += totals[i];
    total = reduce_group(env, SUM, slots, total);
    if (TOTALS && thread_index() == 0) totals[piece] = total;
    UNROLLED(n, TOTALS ? 0 : ROUNDS) {
        slots += WARPS;
        const float before = total + sum_before(env, slots, sums[n][SCAN_RUN - 1]);
        store_sums(a, element_at(env, &a->result, place), first + n * THREADS * SCAN_RUN, before, sums[n]);
        total += combine_slots(SUM, slots);
    }
}

KERNEL(ScanArgs, run)
