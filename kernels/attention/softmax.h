// What the attention kernels share. Scores are in base 2.
#include "args/attention.h"
#include "common/alibi.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

#define LOG2_E 1.44269504f
#define NO_SCORE -1e38f // finite, so that differences of it are

INLINE GLOBAL const u8 *mask_row(const AttentionArgs *a, Env env, u32 token, u32 head, u32 sequence) {
    return row_at(env, &a->mask, token, head % a->mask_heads, sequence % a->mask_sequences);
}

INLINE float mask_value(const AttentionArgs *a, GLOBAL const u8 *row, u32 key) {
    return key >= a->key_count ? -INFINITY : MASKED ? load_half(row + 2 * key) : 0;
}

INLINE float mask_slope(const AttentionArgs *a, u32 head) {
    return LOG2_E * (ALIBI ? alibi_slope(a->max_bias, head, a->heads) : 1);
}

// `scale` includes the op's own. A masked key gets no weight, whatever it holds.
INLINE float score_of(const AttentionArgs *a, float dot, float scale, float mask, float slope) {
    const float score = SOFTCAP ? LOG2_E * a->softcap * tanh(dot * scale / a->softcap) : dot * (LOG2_E * scale);
    return mask == -INFINITY ? mask : fma(mask, slope, score);
}

// What turns values weighted relative to the top score into the result.
INLINE float result_factor(const AttentionArgs *a, Env env, u32 head, float top, float total) {
    if (!SINKS) return total == 0 ? 0 : fast_divide(1.0f, total);
    const float sink = LOG2_E * ((GLOBAL const float *)at(env, a->sinks))[head],
                decay = fast_exp2(top - fmax(top, sink));
    return decay / (total * decay + fast_exp2(sink - fmax(top, sink)));
}
