// Linear recurrences: a head's state decays, takes in a token's key times its value, and answers its query.
// The rows of a state are independent. LANES lanes keep one in registers over all tokens, each RUNS runs of four.
#include "args/recurrence.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

#define HELD (4 * RUNS)
#define VECTOR_INPUTS                                                                                                  \
    (KIND == RECUR_RWKV7 ? INPUT_CORRECTION + 1 : KIND == RECUR_RWKV6 ? INPUT_PROBE + 1 : INPUT_DECAY + 1)

typedef struct {
    float vectors[INPUT_VALUE][HELD], value, rate;
} Token;

INLINE float softplus(float x) { return x > 20 ? x : log1p(exp(x)); }
INLINE u32 run_start(u32 run) { return 4 * (run * LANES + thread_index() % LANES); }

// Past the row's end everything is zero, and so the state stays zero there. Moves the pointers on to the next token.
INLINE Token load_token(const RecurrenceArgs *a, GLOBAL const u8 **from) {
    Token token;
    UNROLLED(n, VECTOR_INPUTS) {
        if (n == INPUT_DECAY && ONE_DECAY) {
            UNROLLED(i, HELD) token.vectors[n][i] = load_dense(FORMAT_F32, from[n]);
        } else {
            UNROLLED(r, RUNS)
                load_padded_run(FORMAT_F32, ALIGNED, from[n], run_start(r), a->size, 4, token.vectors[n] + 4 * r);
        }
    }
    token.value = load_dense(FORMAT_F32, from[INPUT_VALUE]);
    token.rate = KIND == RECUR_STATE_SPACE || KIND == RECUR_DELTA_RULE ? load_dense(FORMAT_F32, from[INPUT_RATE]) : 0;
    UNROLLED(n, INPUT_COUNT) from[n] += a->inputs[n].stride[2];
    return token;
}

INLINE float row_dot(Env env, const float *x, const float *y) {
    float sum = 0;
    UNROLLED(i, HELD) sum = fma(x[i], y[i], sum);
    return reduce_lanes(env, SUM, LANES, sum);
}

// Returns the row's answer to the query.
INLINE float take_token(Env env, const Token *token, float *state) {
    const float *key = token->vectors[INPUT_KEY], *decay = token->vectors[INPUT_DECAY];
    const float rate = KIND == RECUR_STATE_SPACE ? softplus(token->rate) : token->rate;
    float value = KIND == RECUR_STATE_SPACE ? token->value * rate : token->value, queried[HELD], probed = 0;
    if (KIND == RECUR_RWKV7) probed = row_dot(env, state, token->vectors[INPUT_PROBE]);
    UNROLLED(i, HELD) {
        if (KIND == RECUR_RWKV6) queried[i] = fma(key[i] * value, token->vectors[INPUT_PROBE][i], state[i]);
        state[i] *= KIND == RECUR_STATE_SPACE  ? exp(decay[i] * rate)
                    : KIND == RECUR_DELTA_RULE ? exp(decay[i])
                                               : decay[i];
    }
    if (KIND == RECUR_DELTA_RULE) value = (value - row_dot(env, state, key)) * rate;
    UNROLLED(i, HELD) {
        state[i] = fma(key[i], value, state[i]);
        if (KIND == RECUR_RWKV7) state[i] = fma(probed, token->vectors[INPUT_CORRECTION][i], state[i]);
        if (KIND != RECUR_RWKV6) queried[i] = state[i];
    }
    return row_dot(env, queried, token->vectors[INPUT_QUERY]);
}

INLINE void load_state(const RecurrenceArgs *a, GLOBAL const u8 *row, float *state) {
    UNROLLED(r, RUNS) {
        if (ALIGNED_STATE) load_padded_run(FORMAT_F32, true, row, run_start(r), a->size, 4, state + 4 * r);
        else
            UNROLLED(i, 4) {
                const u32 element = run_start(r) + i;
                state[4 * r + i] = element < a->size ? load_dense(FORMAT_F32, row + element * a->state.stride[0]) : 0;
            }
    }
}

INLINE void store_state(const RecurrenceArgs *a, GLOBAL u8 *row, const float *state) {
    UNROLLED(r, RUNS) {
        const float *v = state + 4 * r;
        if (ALIGNED_STATE && run_start(r) < a->size)
            ((GLOBAL float4 *)row)[run_start(r) / 4] = make_float4(v[0], v[1], v[2], v[3]);
        UNROLLED(i, 4) {
            const u32 element = run_start(r) + i;
            if (!ALIGNED_STATE && element < a->size)
                store_dense(FORMAT_F32, row + element * a->newest_state.stride[0], v[i]);
        }
    }
}

INLINE void run(const RecurrenceArgs *a, Env env) {
    const u32 n = group_index() * (THREADS / LANES) + thread_index() / LANES, tokens = a->extent[2];
    const u32 row = n % a->extent[0], head = n / a->extent[0] % a->extent[1];
    // Lanes past the last row repeat one of the last sequence, since all must take part in the sums.
    const u32 sequence = min(n / a->extent[0] / a->extent[1], a->extent[3] - 1);
    const bool exists = sequence == n / a->extent[0] / a->extent[1];
    GLOBAL const u8 *from[INPUT_COUNT];
    UNROLLED(i, INPUT_COUNT) {
        const Place shared = make_place(0, head / a->head_run % a->key_heads, 0, sequence / a->sequence_run);
        const Place own = make_place(i == INPUT_VALUE ? row : 0, head, 0, sequence);
        from[i] = element_at(env, &a->inputs[i], i <= INPUT_KEY ? shared : own);
    }
    GLOBAL u8 *result = element_at(env, &a->result, make_place(row, head, 0, sequence));
    GLOBAL u8 *newest_state = row_at(env, &a->newest_state, row, head, sequence);
    await_predecessor(env);

    float state[HELD];
    const u32 start = PICKS_STATE ? ((GLOBAL const u32 *)at(env, a->state_ids))[sequence] : sequence;
    load_state(a, row_at(env, &a->state, row, head, start), state);
    Token next = load_token(a, from);
    for (u32 left = tokens; left-- > 0; result += a->result.stride[2]) {
        const Token token = next;
        if (left) next = load_token(a, from); // a token ahead, so that no step waits for memory
        const float answer = take_token(env, &token, state) * a->scale;
        if (exists && thread_index() % LANES == 0) store_dense(FORMAT_F32, result, answer);
        if (exists && left < a->snapshots) store_state(a, newest_state + left * a->snapshot_stride, state);
    }
}

KERNEL(RecurrenceArgs, run)
