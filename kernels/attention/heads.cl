// Rope, with the norm before it and the Hadamard transform and cache write after it. The work-groups of one token take
// its heads in turn.
#include "attention/head.h"
#include "formats/quantize.h"

// A head's lanes exchange their values, so that each of the first few can round one whole block.
INLINE void store_blocks(Env env, const HeadsArgs *a, u32 job, Place place, i64 row, const Head *head) {
    LOCAL float *values =
        (LOCAL float *)env.shared + 2 * a->rotation.pairs + thread_index() / HEAD_LANES * 2 * HEAD_PAIRS * HEAD_LANES;
    GLOBAL u8 *result = row_at(env, &a->jobs[job].result, place.i[1], (u32)row, place.i[3]);
    group_barrier();
    UNROLLED(i, 2 * HEAD_PAIRS) {
        if (head->element[i] < a->jobs[job].size) values[head->element[i]] = head->v[i];
    }
    group_barrier();
    for (u32 block = thread_index() % HEAD_LANES; 32 * block < a->jobs[job].size && place.i[1] < a->jobs[job].heads;
         block += HEAD_LANES) {
        float v[32];
        UNROLLED(i, 32) v[i] = values[32 * block + i];
        quantize_block(result_format(job), result + block * shape_of(result_format(job)).bytes, v);
    }
}

INLINE void run(const HeadsArgs *a, Env env) {
    LOCAL float2 *turns = (LOCAL float2 *)env.shared;
    const u32 teams = THREADS / HEAD_LANES, share = group_index() % a->shares, n = group_index() / a->shares;
    Place place = make_place(0, 0, n % a->tokens, n / a->tokens);
    if (!EARLY_TURNS) await_predecessor(env);
    find_turns(env, &a->rotation, place.i[2], turns);
    group_barrier();
    if (EARLY_TURNS) await_predecessor(env);
    SPECIALIZED(job, MAX_JOBS) {
        if (!job_code(job)) continue;
        const i64 row = result_row(env, a, job, place.i[2]);
        for (u32 first = (share + job) % a->shares * teams; first < a->jobs[job].heads; first += a->shares * teams) {
            place.i[1] = first + thread_index() / HEAD_LANES;
            const Head head = prepare_head(env, a, job, place, place.i[1] < a->jobs[job].heads, turns);
            if (is_dense(result_format(job))) store_head(env, a, job, place, row, &head);
            else store_blocks(env, a, job, place, row, &head);
        }
    }
}

KERNEL(HeadsArgs, run)
