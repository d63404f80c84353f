// Results over some of the keys, and how they merge.
#include "attention/work.h"

#define PARTIAL_FLOATS (VALUE_SIZE + PARTIAL_TAIL)
#define MERGED_AT_ONCE (REGISTERS >= 128 ? 16 : 8)

// Four elements of one row, over some of the keys.
typedef struct {
    float4 sums;
    float top, total;
} Partial;

INLINE Partial no_keys(void) {
    const Partial p = {make_float4(0.0f, 0.0f, 0.0f, 0.0f), NO_SCORE, 0};
    return p;
}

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

INLINE Partial raised_to(Partial p, float top) {
    const float decay = fast_exp2(p.top - top);
    const Partial raised = {scaled(p.sums, decay), top, p.total * decay};
    return raised;
}

INLINE Partial merge(Partial p, float4 sums, float4 tail) {
    return add_partial(raised_to(p, fmax(p.top, tail.x)), sums, tail);
}

// One quad of so many partial results, which are `stride` apart. A batch is loaded whole, or its loads would take
// turns.
INLINE Partial merge_parts(GLOBAL const float4 *first, u32 stride, u32 count, u32 quad) {
    Partial p = no_keys();
    for (u32 start = 0; start < count; start += MERGED_AT_ONCE) {
        float4 sums[MERGED_AT_ONCE];
        float2 tails[MERGED_AT_ONCE];
        UNROLLED(i, MERGED_AT_ONCE) {
            GLOBAL const float4 *part = first + min(start + i, count - 1) * stride;
            sums[i] = part[quad], tails[i] = *(GLOBAL const float2 *)(part + VALUE_SIZE / 4);
        }
        float top = p.top;
        UNROLLED(i, MERGED_AT_ONCE) top = fmax(top, tails[i].x);
        p = raised_to(p, top);
        UNROLLED(i, MERGED_AT_ONCE)
            p = add_partial(p, sums[i],
                            make_float4(start + i < count ? tails[i].x : -INFINITY, tails[i].y, 0.0f, 0.0f));
    }
    return p;
}

INLINE GLOBAL float4 *result_at(const AttentionArgs *a, Env env, const Work *w, u32 row, u32 element) {
    return (GLOBAL float4 *)row_at(env, &a->result, row_head(w, row), row / GROUP, w->sequence) + element / 4;
}

INLINE float4 result_of(const AttentionArgs *a, Env env, const Work *w, u32 row, Partial p) {
    return scaled(p.sums, result_factor(a, env, row_head(w, row), p.top, p.total));
}

INLINE void store_result(const AttentionArgs *a, Env env, const Work *w, u32 row, u32 element, Partial p) {
    *result_at(a, env, w, row, element) = result_of(a, env, w, row, p);
}

// For splits that a launch of their own merges.
INLINE GLOBAL float *split_row_at(const AttentionArgs *a, Env env, const Work *w, u32 row, u32 split) {
    const u64 n = ((u64)w->sequence * a->key_heads + w->key_head) * a->tokens * GROUP + row;
    return (GLOBAL float *)at(env, a->partials) + (n * a->splits + split) * PARTIAL_FLOATS;
}
