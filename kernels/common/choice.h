// Chooses one token's experts and weighs them, in one work-group: the scores, their order, and the normed weights of
// the best. A team of lanes ranks each of the EXPERTS by counting those that go before it.
#include "args/choice.h"
#include "common/order.h"
#include "common/reduce.h"

#define RANK_TEAM (THREADS >= 8 * EXPERTS ? 8 : THREADS >= 4 * EXPERTS ? 4 : THREADS >= 2 * EXPERTS ? 2 : 1)

typedef struct {
    u32 keys[EXPERTS], order[EXPERTS];
    float scores[EXPERTS], best[EXPERTS]; // by expert and by rank; logits, where a softmax is still to come
} Ranking;

// A softmax keeps the order, so it can wait. Intel's CPU compiler loses a plain negation at a barrier.
INLINE void rank_experts(const ChoiceArgs *a, Env env, u32 token, LOCAL Ranking *r) {
    for (u32 e = thread_index(); e < EXPERTS; e += THREADS) {
        const float logit = ((GLOBAL const float *)at(env, a->logits))[(u64)token * EXPERTS + e];
        const float score = SCORES == SCORES_BY_SIGMOID ? 1 / (1 + exp(0.0f - logit)) : logit;
        r->keys[e] = order_key(BIASED ? score + ((GLOBAL const float *)at(env, a->bias))[e] : logit, true);
        r->scores[e] = score;
    }
    group_barrier();
    for (u32 first = 0; first < EXPERTS; first += THREADS / RANK_TEAM) {
        const u32 own = first + thread_index() / RANK_TEAM, e = min(own, EXPERTS - 1u), key = r->keys[e];
        float before = 0;
        _Pragma("unroll 32") for (u32 n = 0; n < divide_up(EXPERTS, RANK_TEAM); n++) {
            const u32 i = n * RANK_TEAM + thread_index() % RANK_TEAM;
            before += (EXPERTS % RANK_TEAM == 0 || i < EXPERTS) && goes_before(r->keys[i], i, key, e) ? 1.0f : 0.0f;
        }
        const u32 rank = (u32)reduce_lanes(env, SUM, RANK_TEAM, before);
        if (own < EXPERTS && thread_index() % RANK_TEAM == 0) r->order[rank] = e, r->best[rank] = r->scores[e];
    }
    group_barrier();
}

// The first `kept` of so many values get their softmax. Each warp finds its terms for itself.
INLINE void take_softmax(Env env, LOCAL float *values, u32 count, u32 kept) {
    float top = -INFINITY, total = 0;
    for (u32 i = lane_index(); i < count; i += 32) top = fmax(top, values[i]);
    top = reduce_lanes(env, MAXIMUM, 32, top);
    for (u32 i = lane_index(); i < count; i += 32) total += fast_exp2(1.44269504f * (values[i] - top));
    total = reduce_lanes(env, SUM, 32, total);
    group_barrier();
    for (u32 i = thread_index(); i < kept; i += THREADS)
        values[i] = fast_divide(fast_exp2(1.44269504f * (values[i] - top)), total);
    group_barrier();
}

INLINE void store_choice(const ChoiceArgs *a, Env env, u32 token, LOCAL Ranking *r) {
    for (u32 rank = thread_index(); rank < EXPERTS; rank += THREADS)
        ((GLOBAL u32 *)at(env, a->order))[(u64)token * EXPERTS + rank] = r->order[rank];
    if (SCORES == SCORES_BY_SOFTMAX) take_softmax(env, r->best, EXPERTS, a->chosen);
    if (WEIGHTS == WEIGHTS_BY_SOFTMAX) take_softmax(env, r->best, a->chosen, a->chosen);
    for (u32 rank = thread_index(); rank < a->chosen; rank += THREADS) {
        float weight = r->best[rank], sum = 0;
        for (u32 i = 0; WEIGHTS == WEIGHTS_BY_SUM && i < a->chosen; i++) sum += r->best[i];
        if (WEIGHTS == WEIGHTS_BY_SUM) weight /= fmax(fmin(sum, a->most_sum), a->least_sum);
        ((GLOBAL float *)at(env, a->weights))[(u64)token * a->chosen + rank] = weight * a->scale + a->addend;
    }
}
