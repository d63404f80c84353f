// A recurrence over many tokens, for a work-group whose rows belong to one head. Each team prepares one token of a
// chunk for all, in shared memory, and reads its token of the next chunk while this one is taken in.
#include "recurrence/state.h"

#define GROUP_ROWS (TEAMS * ROWS)
#define LANE_VALUES (GROUP_ROWS / LANES)
#define VECTOR_RUNS (RUNS * LANES)

typedef struct {
    float4 vectors[VECTOR_INPUTS][VECTOR_RUNS];
    float values[GROUP_ROWS], decay, rate, unused[2];
} Record;

typedef struct {
    Token token;
    float values[LANE_VALUES];
} Fetched;

INLINE Fetched fetch(const RecurrenceArgs *a, const Team *team, u32 first) {
    const u32 t = min(first + thread_index() / LANES, a->extent[2] - 1), row = team->row / GROUP_ROWS * GROUP_ROWS;
    Fetched f;
    f.token = load_token(a, team, t);
    UNROLLED(i, LANE_VALUES) f.values[i] = load_token_value(a, team, t, row + i * LANES + thread_index() % LANES);
    return f;
}

// A token past the last leaves the state as it is.
INLINE void stage(const Fetched *f, bool exists, LOCAL Record *record) {
    const u32 lane = thread_index() % LANES;
    UNROLLED(n, VECTOR_INPUTS * RUNS) {
        const float *v = f->token.vectors[n / RUNS] + 4 * (n % RUNS), idle = n / RUNS == INPUT_DECAY;
        record->vectors[n / RUNS][n % RUNS * LANES + lane] =
            exists ? make_float4(v[0], v[1], v[2], v[3]) : make_float4(idle, idle, idle, idle);
    }
    UNROLLED(i, LANE_VALUES) record->values[i * LANES + lane] = exists ? f->values[i] : 0;
    if (lane == 0) record->decay = exists ? f->token.decay : 1, record->rate = exists ? f->token.rate : 0;
}

INLINE Token staged_token(LOCAL const Record *record) {
    Token token;
    UNROLLED(n, VECTOR_INPUTS * RUNS) {
        const float4 v = record->vectors[n / RUNS][n % RUNS * LANES + thread_index() % LANES];
        UNROLLED(i, 4) token.vectors[n / RUNS][4 * (n % RUNS) + i] = float_of(v, i);
    }
    token.decay = record->decay, token.rate = record->rate;
    return token;
}

// Every lane has a share of each of LANES sums, and lane n gets sum n. That takes one exchange for each sum.
INLINE float deal_sums(Env env, float *shares) {
    UNROLLED(level, 3) {
        const u32 span = LANES / 2 >> level;
        const bool upper = thread_index() & span;
        UNROLLED(i, span) {
            const float low = shares[i], high = shares[i + span];
            shares[i] = (upper ? high : low) + across(env, upper ? low : high, span);
        }
    }
    return shares[0];
}

// Takes in LANES tokens. Each lane then finishes the answers to one of them.
INLINE void take_tokens(const RecurrenceArgs *a, Env env, const Team *team, LOCAL const Record *records, u32 first,
                        float state[ROWS][HELD]) {
    const u32 lane = thread_index() % LANES, row = team->row % GROUP_ROWS, own = min(first + lane, a->extent[2] - 1);
    float shares[ROWS][LANES];
    StepOperands operands[ROWS];
    UNROLLED(r, ROWS) load_step_operands(env, a->steps, 0, answer_place(team, r, own), &operands[r]);
    UNROLLED(t, LANES) {
        const Token token = staged_token(records + t);
        UNROLLED(r, ROWS) shares[r][t] = take_token(env, &token, records[t].values[row + r], state[r]);
    }
    UNROLLED(r, ROWS) {
        const float sum = deal_sums(env, shares[r]);
        if (own == first + lane)
            store_answer(a, env, team, answer_place(team, r, own), &operands[r], sum, records[lane].values[row + r]);
    }
}

INLINE void run(const RecurrenceArgs *a, Env env) {
    LOCAL Record *records = (LOCAL Record *)env.shared;
    Team team = find_team(a, env);
    float state[ROWS][HELD];
    load_state(a, env, &team, state);
    Fetched next = fetch(a, &team, 0);
    for (u32 first = 0; first < a->extent[2]; first += TEAMS) {
        prepare_token(a, env, &team, &next.token);
        group_barrier();
        stage(&next, first + thread_index() / LANES < a->extent[2], records + thread_index() / LANES);
        group_barrier();
        next = fetch(a, &team, first + TEAMS);
        ROLLED(n, TEAMS / LANES) take_tokens(a, env, &team, records + n * LANES, first + n * LANES, state);
    }
    store_state(a, env, &team, 0, state);
}

KERNEL(RecurrenceArgs, run)
