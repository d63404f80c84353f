// Makes each token's matrix for mixing residual streams: a softmax along its rows, then Sinkhorn's iteration, which
// scales columns and rows in turn towards sums of one. A thread holds one matrix.
#include "args/balance.h"
#include "common/place.h"

INLINE float load_entry(Env env, const Operand *operand, u32 i, u32 token) {
    return *(GLOBAL const float *)element_at(env, operand, make_place(i, token, 0, 0));
}

// Divides each line by its sum and epsilon. Its entries are `along` apart, and the lines `apart`.
INLINE void scale_lines(float *v, u32 along, u32 apart, float epsilon) {
    UNROLLED(line, STREAMS) {
        float sum = epsilon;
        UNROLLED(i, STREAMS) sum += v[line * apart + i * along];
        const float factor = fast_divide(1.0f, sum);
        UNROLLED(i, STREAMS) v[line * apart + i * along] *= factor;
    }
}

INLINE void run(const BalanceArgs *a, Env env) {
    const u32 token = group_index() * THREADS + thread_index(), first = MIXTURE_RUN * STREAMS;
    await_predecessor(env);
    if (token >= a->tokens) return;
    float v[MIXTURE_SIZE];
    UNROLLED(i, MIXTURE_SIZE)
        v[i] = fma(load_entry(env, &a->logits, first + i, token), load_entry(env, &a->scales, MIXTURE_RUN, 0),
                   load_entry(env, &a->biases, first + i, 0));
    UNROLLED(row, STREAMS) {
        float top = -INFINITY;
        UNROLLED(i, STREAMS) top = fmax(top, v[row * STREAMS + i]);
        UNROLLED(i, STREAMS) v[row * STREAMS + i] = exp(v[row * STREAMS + i] - top);
    }
    scale_lines(v, 1, STREAMS, 0);
    UNROLLED(i, MIXTURE_SIZE) v[i] += a->epsilon;
    scale_lines(v, STREAMS, 1, a->epsilon);
    ROLLED(n, a->rounds - 1) scale_lines(v, 1, STREAMS, a->epsilon), scale_lines(v, STREAMS, 1, a->epsilon);
    UNROLLED(i, MIXTURE_SIZE)
        *(GLOBAL float *)element_at(env, &a->result, make_place(i % STREAMS, i / STREAMS, token, 0)) = v[i];
}

KERNEL(BalanceArgs, run)
