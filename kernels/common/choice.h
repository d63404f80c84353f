// Chooses one token's experts and weighs them, in one work-group: the scores, their order, and the normed weights of
// the best. A team of lanes ranks each of the EXPERTS by counting those that go before it. That work grows with their
// square, so many experts first run in heats, each of which has so many FINALISTS.
#include "args/choice.h"
#include "common/order.h"
#include "common/reduce.h"

#define RANKED (FINALISTS ? EXPERTS / HEAT * FINALISTS : EXPERTS)
#define RANK_TEAM (THREADS >= 8 * RANKED ? 8 : THREADS >= 4 * RANKED ? 4 : THREADS >= 2 * RANKED ? 2 : 1)

typedef struct {
    u32 keys[EXPERTS], order[RANKED];
    float scores[EXPERTS], best[RANKED]; // by expert and by rank; logits, where a softmax is still to come
#if FINALISTS
    u32 finalists[RANKED], final_keys[RANKED];
#endif
} Ranking;

#if FINALISTS
// Finalists with equal keys stay in the order of their experts.
INLINE void run_heats(LOCAL Ranking *r) {
    for (u32 e = thread_index(); e < EXPERTS; e += THREADS) {
        const u32 first = e / HEAT * HEAT, key = r->keys[e];
        u32 rank = 0;
        UNROLLED(i, HEAT) rank += goes_before(r->keys[first + i], first + i, key, e) ? 1 : 0;
        if (rank < FINALISTS)
            r->finalists[e / HEAT * FINALISTS + rank] = e, r->final_keys[e / HEAT * FINALISTS + rank] = key;
    }
    group_barrier();
}
INLINE u32 ranked_key(LOCAL const Ranking *r, u32 i) { return r->final_keys[i]; }
INLINE u32 ranked_expert(LOCAL const Ranking *r, u32 i) { return r->finalists[i]; }
#else
INLINE void run_heats(LOCAL Ranking *r) {}
INLINE u32 ranked_key(LOCAL const Ranking *r, u32 i) { return r->keys[i]; }
INLINE u32 ranked_expert(LOCAL const Ranking *r, u32 i) { return i; }
#endif

// A softmax keeps the order, so it can wait. Intel's CPU compiler loses a plain negation at a barrier.
INLINE void rank_experts(const ChoiceArgs *a, Env env, u32 token, LOCAL Ranking *r) {
    for (u32 e = thread_index(); e < EXPERTS; e += THREADS) {
        const float logit = ((GLOBAL const float *)at(env, a->logits))[(u64)token * EXPERTS + e];
        const float score = SCORES == SCORES_BY_SIGMOID ? 1 / (1 + exp(0.0f - logit)) : logit;
        r->keys[e] = order_key(BIASED ? score + ((GLOBAL const float *)at(env, a->bias))[e] : logit, true);
        r->scores[e] = score;
    }
    group_barrier();
    run_heats(r);
    for (u32 first = 0; first < RANKED; first += THREADS / RANK_TEAM) {
        const u32 own = first + thread_index() / RANK_TEAM, place = min(own, RANKED - 1u), key = ranked_key(r, place);
        float before = 0;
        _Pragma("unroll 32") for (u32 n = 0; n < divide_up(RANKED, RANK_TEAM); n++) {
            const u32 i = n * RANK_TEAM + thread_index() % RANK_TEAM;
            before +=
                (RANKED % RANK_TEAM == 0 || i < RANKED) && goes_before(ranked_key(r, i), i, key, place) ? 1.0f : 0.0f;
        }
        const u32 rank = (u32)reduce_lanes(env, SUM, RANK_TEAM, before), e = ranked_expert(r, place);
        if (own < RANKED && thread_index() % RANK_TEAM == 0) r->order[rank] = e, r->best[rank] = r->scores[e];
    }
    group_barrier();
}

typedef struct {
    float top, total;
} Softmax;

INLINE float softmax_term(Softmax s, float v) { return fast_exp2(1.44269504f * (v - s.top)); }

INLINE float score_at(LOCAL const Ranking *r, const Softmax *scores, u32 rank) {
    return scores ? fast_divide(softmax_term(*scores, r->best[rank]), scores->total) : r->best[rank];
}

// Over the first ranks. Each warp finds it for itself, which takes no barrier.
INLINE Softmax find_softmax(Env env, LOCAL const Ranking *r, const Softmax *scores, u32 count) {
    Softmax s = {BIASED ? -INFINITY : score_at(r, scores, 0), 0};
    for (u32 i = lane_index(); BIASED && i < count; i += 32) s.top = fmax(s.top, score_at(r, scores, i));
    if (BIASED) s.top = reduce_lanes(env, MAXIMUM, 32, s.top);
    for (u32 i = lane_index(); i < count; i += 32) s.total += softmax_term(s, score_at(r, scores, i));
    s.total = reduce_lanes(env, SUM, 32, s.total);
    return s;
}

INLINE void store_choice(const ChoiceArgs *a, Env env, u32 token, LOCAL const Ranking *r) {
    for (u32 rank = thread_index(); rank < EXPERTS; rank += THREADS)
        ((GLOBAL u32 *)at(env, a->order))[(u64)token * EXPERTS + rank] = rank < RANKED ? r->order[rank] : 0;
    if (SUBGROUPS && thread_index() / 32 * 32 >= a->chosen) return;
    Softmax of_all, of_chosen;
    const Softmax *scores = SCORES == SCORES_BY_SOFTMAX ? &of_all : 0;
    if (scores) of_all = find_softmax(env, r, 0, EXPERTS);
    if (WEIGHTS == WEIGHTS_BY_SOFTMAX) of_chosen = find_softmax(env, r, scores, a->chosen);
    for (u32 rank = thread_index(); rank < a->chosen; rank += THREADS) {
        float weight = score_at(r, scores, rank), sum = 0;
        if (WEIGHTS == WEIGHTS_BY_SOFTMAX) weight = fast_divide(softmax_term(of_chosen, weight), of_chosen.total);
        for (u32 i = 0; WEIGHTS == WEIGHTS_BY_SUM && i < a->chosen; i++) sum += score_at(r, scores, i);
        if (WEIGHTS == WEIGHTS_BY_SUM) weight /= fmax(fmin(sum, a->most_sum), a->least_sum);
        ((GLOBAL float *)at(env, a->weights))[(u64)token * a->chosen + rank] = weight * a->scale + a->addend;
    }
}
