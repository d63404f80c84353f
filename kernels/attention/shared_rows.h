// Merges the partial results of the warps, and then of the work-groups, that shared a set of rows.
#include "attention/head.h"
#include "attention/merge.h"

// The i-th four elements of the work-group's rows, by a whole warp. MIXED_LENGTH of them may go through a Hadamard
// transform.
INLINE void store_merged(const AttentionArgs *a, Env env, const Work *w, u32 i, bool exists, Partial p) {
    const u32 row = w->first_row + i / (VALUE_SIZE / 4);
    const float4 r = result_of(a, env, w, row, p);
    float v[4] = {r.x, r.y, r.z, r.w};
    if (MIXED_LENGTH) {
        const float sum = r.x + r.y, difference = r.x - r.y;
        v[0] = sum + (r.z + r.w), v[1] = difference + (r.z - r.w), v[2] = sum - (r.z + r.w),
        v[3] = difference - (r.z - r.w);
        UNROLLED(n, 4) v[n] = mix_lanes(env, MIXED_LENGTH / 4, v[n]) * rsqrt((float)MIXED_LENGTH);
    }
    if (exists) *result_at(a, env, w, row, i % (VALUE_SIZE / 4) * 4) = make_float4(v[0], v[1], v[2], v[3]);
}

// The work-group that finishes last merges the splits, in their own order, and leaves the counter at zero.
INLINE bool finished_last(const AttentionArgs *a, Env env, const Work *w, LOCAL u32 *verdict) {
    group_barrier();
    if (thread_index() == 0) {
        GLOBAL u32 *counter = (GLOBAL u32 *)at(env, a->counters) + w->tile;
        *verdict = count_arrival(counter) == a->splits - 1;
        if (*verdict) *counter = 0;
    }
    group_barrier();
    return *verdict;
}

INLINE void merge_rows(const AttentionArgs *a, Env env, const Work *w, LOCAL float *partials) {
    const u32 quads = VALUE_SIZE / 4, pitch = PARTIAL_FLOATS / 4,
              count = min((u32)ROWS, a->tokens * GROUP - w->first_row) * quads;
    GLOBAL float4 *splits = (GLOBAL float4 *)at(env, a->partials) + (u64)w->tile * a->splits * ROWS * pitch;
    group_barrier();
    for (u32 n = thread_index(); n - lane_index() < count; n += THREADS) {
        const u32 i = min(n, count - 1);
        LOCAL const float4 *first = (LOCAL const float4 *)partials + i / quads * pitch;
        Partial p = no_keys();

        // With the top score known, the warps' weights do not depend on one another.
        UNROLLED(warp, WARPS) p.top = fmax(p.top, first[warp * ROWS * pitch + quads].x);
        UNROLLED(warp, WARPS)
            p = add_partial(p, first[warp * ROWS * pitch + i % quads], first[warp * ROWS * pitch + quads]);
        GLOBAL float4 *row = splits + (w->split * ROWS + i / quads) * pitch;
        if (!SPLIT) store_merged(a, env, w, i, n < count, p);
        if (SPLIT && n < count) row[i % quads] = p.sums;
        if (SPLIT && i % quads == 0) row[quads] = make_float4(p.top, p.total, 0.0f, 0.0f);
    }
    if (!SPLIT || !finished_last(a, env, w, (LOCAL u32 *)partials)) return;
    for (u32 n = thread_index(); n - lane_index() < count; n += THREADS) {
        const u32 i = min(n, count - 1);
        store_merged(a, env, w, i, n < count,
                     merge_parts(splits + i / quads * pitch, ROWS * pitch, a->splits, i % quads));
    }
}
