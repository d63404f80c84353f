// Joins the partial results that attention.cl has left for each query, in their order. A work-group takes one query.
#include "attention/softmax.h"

INLINE void run(const AttentionArgs *a, Env env) {
    const u32 head = group_index() % a->heads, token = group_index() / a->heads % a->tokens,
              sequence = group_index() / a->heads / a->tokens, pitch = VALUE_SIZE + PARTIAL_TAIL;
    GLOBAL const float *partials = (GLOBAL const float *)at(env, a->partials) + (u64)group_index() * a->splits * pitch;
    await_predecessor(env);
    float top = NO_SCORE;
    for (u32 split = 0; split < a->splits; split++) top = fmax(top, partials[split * pitch + VALUE_SIZE]);
    for (u32 element = thread_index(); element < VALUE_SIZE; element += THREADS) {
        float sum = 0, total = 0;
        for (GLOBAL const float *p = partials; p < partials + a->splits * pitch; p += pitch) {
            const float weight = fast_exp2(p[VALUE_SIZE] - top);
            sum = fma(p[element], weight, sum), total = fma(p[VALUE_SIZE + 1], weight, total);
        }
        ((GLOBAL float *)row_at(env, &a->result, head, token, sequence))[element] =
            sum * result_factor(a, env, head, top, total);
    }
}

KERNEL(AttentionArgs, run)
