// Makes each token's matrix for mixing residual streams: a softmax along its rows, then Sinkhorn's iteration, which
// scales columns and rows in turn towards sums of one. A lane holds one entry.
#include "args/balance.h"
#include "common/place.h"
#include "common/reduce.h"

INLINE float load_entry(Env env, const Operand *operand, u32 i, u32 token) {
    return *(GLOBAL const float *)element_at(env, operand, make_place(i, token, 0, 0));
}

INLINE float column_sum(Env env, float v) {
    for (u32 step = STREAMS; step < MIXTURE_SIZE; step *= 2) v += across(env, v, step);
    return v;
}

INLINE void run(const BalanceArgs *a, Env env) {
    const u32 token = group_index() * (THREADS / MIXTURE_SIZE) + thread_index() / MIXTURE_SIZE;
    const u32 entry = thread_index() % MIXTURE_SIZE, i = MIXTURE_RUN * STREAMS + entry;
    await_predecessor(env);
    float v = fma(load_entry(env, &a->logits, i, min(token, a->tokens - 1)),
                  load_entry(env, &a->scales, MIXTURE_RUN, 0), load_entry(env, &a->biases, i, 0));
    v = exp(v - reduce_lanes(env, MAXIMUM, STREAMS, v));
    v = v / reduce_lanes(env, SUM, STREAMS, v) + a->epsilon;
    v /= column_sum(env, v) + a->epsilon;
    ROLLED(n, a->rounds - 1) {
        v /= reduce_lanes(env, SUM, STREAMS, v) + a->epsilon;
        v /= column_sum(env, v) + a->epsilon;
    }
    const Place place = make_place(entry % STREAMS, entry / STREAMS, token, 0);
    if (token < a->tokens) *(GLOBAL float *)element_at(env, &a->result, place) = v;
}

KERNEL(BalanceArgs, run)
