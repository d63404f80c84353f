// Linear recurrences: a head's state decays, takes in a token's key times its value, and answers its query.
// The rows of a state are independent. A team of LANES lanes keeps ROWS of them in registers over all tokens, each lane
// RUNS runs of four.
#include "args/recurrence.h"
#include "common/reduce.h"
#include "common/steps.h"

#define HELD (4 * RUNS)
#define TEAMS (THREADS / LANES)
#define VECTOR_INPUTS                                                                                                  \
    (KIND == RECUR_RWKV7 ? INPUT_CORRECTION + 1 : KIND == RECUR_RWKV6 ? INPUT_PROBE + 1 : INPUT_DECAY + !ONE_DECAY)

// What a token brings to every row of a head. `decay` stands for the vector if there is ONE_DECAY.
typedef struct {
    float vectors[INPUT_VALUE][HELD], decay, rate;
} Token;

typedef struct {
    u32 row, head, sequence; // the first of its rows
    bool exists;
    GLOBAL const u8 *inputs[INPUT_COUNT]; // of the first token; the values start at the head's first row
    float rate_bias, skip;
} Team;

INLINE u32 run_start(u32 run) { return 4 * (run * LANES + thread_index() % LANES); }

// Teams past the last row repeat one of the last sequence, since all must take part in the sums.
INLINE Team find_team(const RecurrenceArgs *a, Env env) {
    const u32 n = (group_index() * TEAMS + thread_index() / LANES) * ROWS, sequence = n / a->extent[0] / a->extent[1];
    Team team;
    team.row = n % a->extent[0], team.head = n / a->extent[0] % a->extent[1];
    team.sequence = min(sequence, a->extent[3] - 1), team.exists = team.sequence == sequence;
    UNROLLED(i, INPUT_COUNT) {
        const Place shared = make_place(0, team.head / a->head_run % a->key_heads, 0, team.sequence / a->sequence_run);
        team.inputs[i] =
            element_at(env, &a->inputs[i], i <= INPUT_KEY ? shared : make_place(0, team.head, 0, team.sequence));
    }
    return team;
}

INLINE GLOBAL const u8 *input_at(const RecurrenceArgs *a, const Team *team, u32 input, u32 token) {
    return team->inputs[input] + token * a->inputs[input].stride[2];
}

INLINE float load_token_value(const RecurrenceArgs *a, const Team *team, u32 token, u32 row) {
    return ((GLOBAL const float *)input_at(a, team, INPUT_VALUE, token))[row];
}

// Past the row's end everything is zero, and so the state stays zero there.
INLINE Token load_token(const RecurrenceArgs *a, const Team *team, u32 t) {
    Token token;
    UNROLLED(n, VECTOR_INPUTS) {
        UNROLLED(r, RUNS)
            load_padded_run(FORMAT_F32, ALIGNED, input_at(a, team, n, t), run_start(r), a->size, 4,
                            token.vectors[n] + 4 * r);
    }
    token.decay = ONE_DECAY ? load_dense(FORMAT_F32, input_at(a, team, INPUT_DECAY, t)) : 0;
    token.rate = KIND == RECUR_STATE_SPACE || KIND == RECUR_DELTA_RULE
                     ? load_dense(FORMAT_F32, input_at(a, team, INPUT_RATE, t))
                     : 0;
    return token;
}

// This lane's share of a sum over a row, in two chains.
INLINE float lane_dot(const float *x, const float *y) {
    float sums[2] = {x[0] * y[0], x[1] * y[1]};
    UNROLLED(i, HELD - 2) sums[i % 2] = fma(x[i + 2], y[i + 2], sums[i % 2]);
    return sums[0] + sums[1];
}

INLINE float row_dot(Env env, const float *x, const float *y) { return reduce_lanes(env, SUM, LANES, lane_dot(x, y)); }

INLINE float decay_factor(float decay, float rate) {
    return KIND == RECUR_STATE_SPACE ? exp(decay * rate) : KIND == RECUR_DELTA_RULE ? exp(decay) : decay;
}

// All that does not depend on the state.
INLINE void prepare_token(const RecurrenceArgs *a, Env env, const Team *team, Token *token) {
    SPECIALIZED(n, INPUT_KEY + 1) {
        if (!(NORMED >> n & 1)) continue;
        const Scaling s = a->norms[n];
        const float squares = row_dot(env, token->vectors[n], token->vectors[n]);
        const float factor = s.gain / fmax(sqrt(fma(squares, s.weight, s.epsilon)), s.floor);
        UNROLLED(i, HELD) token->vectors[n][i] *= factor;
    }
    if (KIND == RECUR_STATE_SPACE) token->rate = apply_step(STEP_SOFTPLUS, token->rate + team->rate_bias, 0, 0, 0);
    if (ONE_DECAY) token->decay = decay_factor(token->decay, token->rate);
    else
        UNROLLED(i, HELD) token->vectors[INPUT_DECAY][i] = decay_factor(token->vectors[INPUT_DECAY][i], token->rate);
}

// Returns this lane's share of the row's answer. One decay is applied to a finished sum, so the sum need not wait for
// it.
INLINE float take_token(Env env, const Token *token, float value, float *state) {
    const float *key = token->vectors[INPUT_KEY];
    float queried[HELD], probed = 0;
    if (KIND == RECUR_RWKV7) probed = row_dot(env, state, token->vectors[INPUT_PROBE]);
    if (KIND == RECUR_DELTA_RULE && ONE_DECAY) probed = row_dot(env, state, key) * token->decay;
    UNROLLED(i, HELD) {
        if (KIND == RECUR_RWKV6) queried[i] = fma(key[i] * value, token->vectors[INPUT_PROBE][i], state[i]);
        state[i] *= ONE_DECAY ? token->decay : token->vectors[INPUT_DECAY][i];
    }
    if (KIND == RECUR_DELTA_RULE) value -= ONE_DECAY ? probed : row_dot(env, state, key);
    if (KIND == RECUR_DELTA_RULE || KIND == RECUR_STATE_SPACE) value *= token->rate;
    UNROLLED(i, HELD) {
        state[i] = fma(key[i], value, state[i]);
        if (KIND == RECUR_RWKV7) state[i] = fma(probed, token->vectors[INPUT_CORRECTION][i], state[i]);
        if (KIND != RECUR_RWKV6) queried[i] = state[i];
    }
    return lane_dot(queried, token->vectors[INPUT_QUERY]);
}

INLINE Place answer_place(const Team *team, u32 row, u32 token) {
    return make_place(team->row + row, team->head, token, team->sequence);
}

INLINE void store_answer(const RecurrenceArgs *a, Env env, const Team *team, Place place, const StepOperands *operands,
                         float sum, float value) {
    const float answer = apply_steps(a->steps, 0, operands, sum * a->scale, value * team->skip);
    store_dense(RESULT_FORMAT, element_at(env, &a->result, place), answer);
}

// Awaits the launch before. If EARLY, none in flight writes what is read here, so the wait comes last.
INLINE void load_state(const RecurrenceArgs *a, Env env, Team *team, float state[ROWS][HELD]) {
    if (!EARLY) await_predecessor(env);
    const u32 entry = PICKS_STATE ? ((GLOBAL const u32 *)at(env, a->state_ids))[team->sequence] : team->sequence;
    team->rate_bias = RATE_BIAS ? ((GLOBAL const float *)at(env, a->rate_bias))[team->head] : 0;
    team->skip = SKIP ? ((GLOBAL const float *)at(env, a->skip))[team->head] : 0;
    UNROLLED(n, ROWS * RUNS) {
        GLOBAL const u8 *row = row_at(env, &a->state, team->row + n / RUNS, team->head, entry);
        const u32 first = run_start(n % RUNS);
        float *v = state[n / RUNS] + 4 * (n % RUNS);
        if (ALIGNED_STATE) load_padded_run(FORMAT_F32, true, row, first, a->size, 4, v);
        else
            UNROLLED(i, 4)
                v[i] = first + i < a->size ? load_dense(FORMAT_F32, row + (first + i) * a->state.stride[0]) : 0;
    }
    if (EARLY) await_predecessor(env);
}

// `age` counts the tokens that are still to come.
INLINE void store_state(const RecurrenceArgs *a, Env env, const Team *team, u32 age, float state[ROWS][HELD]) {
    UNROLLED(n, ROWS * RUNS) {
        GLOBAL u8 *row =
            row_at(env, &a->newest_state, team->row + n / RUNS, team->head, team->sequence) + age * a->snapshot_stride;
        const u32 first = run_start(n % RUNS);
        const float *v = state[n / RUNS] + 4 * (n % RUNS);
        if (ALIGNED_STATE && first < a->size) ((GLOBAL float4 *)row)[first / 4] = make_float4(v[0], v[1], v[2], v[3]);
        UNROLLED(i, 4) {
            if (!ALIGNED_STATE && first + i < a->size)
                store_dense(FORMAT_F32, row + (first + i) * a->newest_state.stride[0], v[i]);
        }
    }
}
