// Chooses one token's experts and weighs them: the scores, their order, and the normed weights of the best, in one
// work-group. TEAM lanes rank each of the EXPERTS by counting those that go before it.
#include "args/choice.h"
#include "common/order.h"
#include "common/reduce.h"

// By each warp for itself, which takes no barrier.
INLINE float softmax_of(Env env, LOCAL const float *values, u32 count, float v) {
    float top = -INFINITY, total = 0;
    for (u32 i = lane_index(); i < count; i += 32) top = fmax(top, values[i]);
    top = reduce_lanes(env, MAXIMUM, 32, top);
    for (u32 i = lane_index(); i < count; i += 32) total += fast_exp2(1.44269504f * (values[i] - top));
    return fast_divide(fast_exp2(1.44269504f * (v - top)), reduce_lanes(env, SUM, 32, total));
}

INLINE void run(const ChoiceArgs *a, Env env) {
    LOCAL float *logits = (LOCAL float *)env.shared, *best = logits + EXPERTS;
    LOCAL u32 *keys = (LOCAL u32 *)best + EXPERTS;
    const u32 expert = min(thread_index() / TEAM, EXPERTS - 1u), member = thread_index() % TEAM;
    const bool leads = member == 0 && thread_index() / TEAM < EXPERTS;
    await_predecessor(env);

    // A softmax keeps the order, so without a bias the logits can be ranked while it is found.
    const float logit = ((GLOBAL const float *)at(env, a->logits))[(u64)group_index() * EXPERTS + expert];
    float score = SCORES == SCORES_BY_SIGMOID ? 1 / (1 + exp(-logit)) : logit;
    const u32 key = order_key(BIASED ? score + ((GLOBAL const float *)at(env, a->bias))[expert] : logit, true);
    if (leads) logits[expert] = logit, keys[expert] = key;
    group_barrier();
    if (SCORES == SCORES_BY_SOFTMAX) score = softmax_of(env, logits, EXPERTS, logit);
    float before = 0;
    _Pragma("unroll 32") for (u32 i = member; i < EXPERTS; i += TEAM) before +=
        goes_before(keys[i], i, key, expert) ? 1.0f : 0.0f;
    const u32 rank = (u32)reduce_lanes(env, SUM, TEAM, before);
    if (leads) best[rank] = score, ((GLOBAL u32 *)at(env, a->order))[(u64)group_index() * EXPERTS + rank] = expert;
    group_barrier();

    float weight = score, sum = 0;
    if (WEIGHTS == WEIGHTS_BY_SOFTMAX) weight = softmax_of(env, best, a->chosen, score);
    if (!leads || rank >= a->chosen) return;
    for (u32 i = 0; WEIGHTS == WEIGHTS_BY_SUM && i < a->chosen; i++) sum += best[i];
    if (WEIGHTS == WEIGHTS_BY_SUM) weight /= fmax(fmin(sum, a->most_sum), a->least_sum);
    ((GLOBAL float *)at(env, a->weights))[(u64)group_index() * a->chosen + rank] = weight * a->scale + a->addend;
}

KERNEL(ChoiceArgs, run)
