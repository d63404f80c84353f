// Attention on any device, for any head size and cache format. A work-group takes one query. Its threads score a key
// each, and then each weighs the values for its own elements of the result. In a SPLIT launch, several
// work-groups take the keys in turns, and join_splits.cl follows.
#include "attention/softmax.h"

#define OWN_ELEMENTS ((VALUE_SIZE + THREADS - 1) / THREADS)

INLINE float dot_with_key(LOCAL const float *query, GLOBAL const u8 *key) {
    float dot = 0;
    for (u32 first = 0; first < KEY_SIZE; first += 8) {
        float k[8];
        load_padded_run(KEY_FORMAT, ALIGNED, key, first, KEY_SIZE, 8, k);
        UNROLLED(i, 8) dot = first + i < KEY_SIZE ? fma(k[i], query[first + i], dot) : dot;
    }
    return dot;
}

INLINE void run(const AttentionArgs *a, Env env) {
    LOCAL float *slots = (LOCAL float *)env.shared, *weights = slots + WARPS, *query = weights + THREADS;
    const u32 splits = SPLIT ? a->splits : 1, row = group_index() / splits;
    const u32 head = row % a->heads, token = row / a->heads % a->tokens, sequence = row / a->heads / a->tokens;
    GLOBAL const u8 *keys = row_at(env, &a->keys, 0, head / (a->heads / a->key_heads), sequence);
    GLOBAL const u8 *values = row_at(env, &a->values, 0, head / (a->heads / a->value_heads), sequence);
    GLOBAL const u8 *mask = mask_row(a, env, token, head, sequence);
    const float slope = mask_slope(a, head);
    await_predecessor(env);
    for (u32 i = thread_index(); i < KEY_SIZE; i += THREADS)
        query[i] = load_value(FORMAT_F32, row_at(env, &a->queries, token, head, sequence), i);

    float top = NO_SCORE, total = 0, sums[OWN_ELEMENTS] = {0};
    for (u32 first = group_index() % splits * THREADS; first < a->key_count; first += splits * THREADS) {
        const u32 key = first + thread_index();
        const float masking = mask_value(a, mask, key);
        group_barrier();
        const float dot = masking == -INFINITY ? 0 : dot_with_key(query, keys + key * a->keys.stride[1]);
        const float score = score_of(a, dot, a->scale, masking, slope),
                    step_top = reduce_group(env, MAXIMUM, slots, score);
        const float decay = fast_exp2(top - fmax(top, step_top));
        top = fmax(top, step_top);
        weights[thread_index()] = fast_exp2(score - top);
        group_barrier();

        total *= decay;
        UNROLLED(n, OWN_ELEMENTS) sums[n] *= decay;
        const u32 count = step_top == -INFINITY ? 0 : min((u32)THREADS, a->key_count - first);
        for (u32 i = 0; i < count; i++) {
            if (weights[i] == 0) continue;
            total += weights[i];
            UNROLLED(n, OWN_ELEMENTS) {
                const u32 element = min(n * THREADS + thread_index(), (u32)VALUE_SIZE - 1);
                sums[n] = fma(weights[i], load_value(VALUE_FORMAT, values + (first + i) * a->values.stride[1], element),
                              sums[n]);
            }
        }
    }
    GLOBAL float *result = SPLIT
                               ? (GLOBAL float *)at(env, a->partials) + (u64)group_index() * (VALUE_SIZE + PARTIAL_TAIL)
                               : (GLOBAL float *)row_at(env, &a->result, head, token, sequence);
    const float factor = SPLIT ? 1 : result_factor(a, env, head, top, total);
    UNROLLED(n, OWN_ELEMENTS) {
        const u32 element = n * THREADS + thread_index();
        if (element < VALUE_SIZE) result[element] = sums[n] * factor;
    }
    if (SPLIT && thread_index() == 0) result[VALUE_SIZE] = top, result[VALUE_SIZE + 1] = total;
}

KERNEL(AttentionArgs, run)
