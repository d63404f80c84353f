// Merges the partial results of the warps, and then of the work-groups, that shared a set of rows.
#include "attention/work.h"

#define PARTIAL_FLOATS (VALUE_SIZE + PARTIAL_TAIL)

// Four elements of one row, over some of the keys.
typedef struct {
    float4 sums;
    float top, total;
} Partial;

INLINE float4 scaled(float4 v, float factor) {
    return make_float4(v.x * factor, v.y * factor, v.z * factor, v.w * factor);
}

// `tail` has the other part's top score, which is no higher, and its total.
INLINE Partial add_partial(Partial p, float4 sums, float4 tail) {
    const float weight = fast_exp2(tail.x - p.top);
    p.sums = make_float4(fma(sums.x, weight, p.sums.x), fma(sums.y, weight, p.sums.y), fma(sums.z, weight, p.sums.z),
                         fma(sums.w, weight, p.sums.w));
    p.total = fma(tail.y, weight, p.total);
    return p;
}

INLINE Partial merge(Partial p, float4 sums, float4 tail) {
    const float top = fmax(p.top, tail.x), decay = fast_exp2(p.top - top);
    const Partial raised = {scaled(p.sums, decay), top, p.total * decay};
    return add_partial(raised, sums, tail);
}

INLINE void store_result(const AttentionArgs *a, Env env, const Work *w, u32 row, u32 element, Partial p) {
    GLOBAL float4 *result = (GLOBAL float4 *)row_at(env, &a->result, row_head(w, row), row / GROUP, w->sequence);
    result[element / 4] = scaled(p.sums, result_factor(a, env, row_head(w, row), p.top, p.total));
}

// For splits that a launch of their own merges.
INLINE GLOBAL float *split_row_at(const AttentionArgs *a, Env env, const Work *w, u32 row, u32 split) {
    const u64 n = ((u64)w->sequence * a->key_heads + w->key_head) * a->tokens * GROUP + row;
    return (GLOBAL float *)at(env, a->partials) + (n * a->splits + split) * PARTIAL_FLOATS;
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
    const Partial nothing = {make_float4(0.0f, 0.0f, 0.0f, 0.0f), NO_SCORE, 0};
    group_barrier();
    for (u32 i = thread_index(); i < count; i += THREADS) {
        LOCAL const float4 *first = (LOCAL const float4 *)partials + i / quads * pitch;
        Partial p = nothing;

        // With the top score known, the warps' weights do not depend on one another.
        UNROLLED(warp, WARPS) p.top = fmax(p.top, first[warp * ROWS * pitch + quads].x);
        UNROLLED(warp, WARPS)
            p = add_partial(p, first[warp * ROWS * pitch + i % quads], first[warp * ROWS * pitch + quads]);
        GLOBAL float4 *row = splits + (w->split * ROWS + i / quads) * pitch;
        if (!SPLIT) store_result(a, env, w, w->first_row + i / quads, i % quads * 4, p);
        if (SPLIT) row[i % quads] = p.sums;
        if (SPLIT && i % quads == 0) row[quads] = make_float4(p.top, p.total, 0.0f, 0.0f);
    }
    if (!SPLIT || !finished_last(a, env, w, (LOCAL u32 *)partials)) return;
    for (u32 i = thread_index(); i < count; i += THREADS) {
        Partial p = nothing;
        _Pragma("unroll 16") for (u32 split = 0; split < a->splits; split++) {
            GLOBAL const float4 *row = splits + (split * ROWS + i / quads) * pitch;
            p = merge(p, row[i % quads], row[quads]);
        }
        store_result(a, env, w, w->first_row + i / quads, i % quads * 4, p);
    }
}
