// A recurrence of any shape. Each team has one row, and reads and prepares every token for itself.
#include "recurrence/state.h"

INLINE void run(const RecurrenceArgs *a, Env env) {
    Team team = find_team(a, env);
    float state[ROWS][HELD];
    load_state(a, env, &team, state);
    Token next = load_token(a, &team, 0);
    float next_value = load_token_value(a, &team, 0, team.row);
    const u32 tokens = ONE_TOKEN ? 1 : a->extent[2];
    for (u32 t = 0; t < tokens; t++) {
        const u32 age = tokens - 1 - t;
        const Place place = answer_place(&team, 0, t);
        const float value = next_value;
        Token token = next;
        StepOperands operands;
        load_step_operands(env, a->steps, 0, place, &operands);
        // A token ahead, so that no step waits for memory.
        if (age) next = load_token(a, &team, t + 1), next_value = load_token_value(a, &team, t + 1, team.row);
        prepare_token(a, env, &team, &token);
        const float sum = reduce_lanes(env, SUM, LANES, take_token(env, &token, value, state[0]));
        if (team.exists && thread_index() % LANES == 0) store_answer(a, env, &team, place, &operands, sum, value);
        if (team.exists && age < a->snapshots) store_state(a, env, &team, age, state);
    }
}

KERNEL(RecurrenceArgs, run)
