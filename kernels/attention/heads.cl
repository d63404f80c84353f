// Rope, with the norm before it and the cache write after it. The work-groups of one token take its heads in turn.
#include "attention/head.h"

INLINE void run(const HeadsArgs *a, Env env) {
    LOCAL float2 *turns = (LOCAL float2 *)env.shared;
    const u32 teams = THREADS / HEAD_LANES, share = group_index() % a->shares, n = group_index() / a->shares;
    Place place = make_place(0, 0, n % a->tokens, n / a->tokens);
    await_predecessor(env);
    find_turns(env, &a->rotation, place.i[2], turns);
    group_barrier();
    UNROLLED(job, MAX_JOBS) {
        if (!job_code(job)) continue;
        const i64 row = result_row(env, a, job, place.i[2]);
        for (u32 first = (share + job) % a->shares * teams; first < a->jobs[job].heads; first += a->shares * teams) {
            place.i[1] = first + thread_index() / HEAD_LANES;
            const Head head = prepare_head(env, a, job, place, place.i[1] < a->jobs[job].heads, turns);
            store_head(env, a, job, place, row, &head);
        }
    }
}

KERNEL(HeadsArgs, run)
