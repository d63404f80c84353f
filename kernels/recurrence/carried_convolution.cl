// A causal convolution of each channel, over its history and then its new values. A thread has one channel and RUN
// tokens. Only the first run reaches back into the history, so its thread may replace that.
// Where a channel's values are adjacent, a work-group TURNS them through shared memory, for a warp's worth of channels.
#include "args/recurrence.h"
#include "common/steps.h"

#define PAST (TAPS - 1)

INLINE float load_at(Env env, const Operand *operand, u32 i, u32 channel, u32 sequence) {
    return load_dense(FORMAT_F32, element_at(env, operand, make_place(i, channel, sequence, 0)));
}

// The newest values are the last new ones, after as much of the history as they leave room for.
INLINE void write_history(const ConvolutionArgs *a, Env env, const float *window, u32 channel, u32 sequence) {
    float newest[PAST];
    UNROLLED(i, PAST) {
        const u32 n = a->tokens + i;
        newest[i] = RUN == 1 ? window[i + 1] : n >= PAST ? load_at(env, &a->fresh, n - PAST, channel, sequence) : 0;
        UNROLLED(j, PAST) newest[i] = j == n ? window[j] : newest[i];
    }
    UNROLLED(i, PAST)
        store_dense(FORMAT_F32, element_at(env, &a->newest, make_place(i, channel, sequence, 0)), newest[i]);
}

#define TURNED_LENGTH (PAST + WARPS * RUN)
#define TURNED_PITCH (TURNED_LENGTH | 1)

// Takes those of the work-group's first thread. Before the first token, it repeats that.
INLINE void turn_values(const ConvolutionArgs *a, Env env, u32 channel, u32 first, u32 sequence, LOCAL float *tile) {
    float v[(32 * TURNED_LENGTH + THREADS - 1) / THREADS];
    UNROLLED(pass, 2) {
        UNROLLED(i, divide_up(32 * TURNED_LENGTH, THREADS)) {
            const u32 n = min(i * THREADS + thread_index(), 32u * TURNED_LENGTH - 1), row = n / TURNED_LENGTH;
            const u32 token = min(max(first + n % TURNED_LENGTH, (u32)PAST) - PAST, a->tokens - 1);
            if (pass) tile[row * TURNED_PITCH + n % TURNED_LENGTH] = v[i];
            else v[i] = load_at(env, &a->fresh, token, channel + row, sequence);
        }
    }
    group_barrier();
}

INLINE void run(const ConvolutionArgs *a, Env env) {
    const u32 n = TURNS ? group_index() * 32 + lane_index() : group_index() * THREADS + thread_index();
    const u32 span = TURNS ? WARPS * RUN : RUN, spans = divide_up(a->tokens, span),
              within = TURNS ? thread_index() / 32 * RUN : 0;
    const u32 channel = n % a->channels, first = n / a->channels % spans * span + within,
              sequence = n / a->channels / spans;
    const bool exists = sequence < a->sequences;
    LOCAL float *tile = (LOCAL float *)env.shared;
    float weights[TAPS], window[PAST + RUN];
    if (!EARLY) await_predecessor(env);
    UNROLLED(i, TAPS) weights[i] = load_at(env, &a->weights, i, channel, 0);
    if (exists && first == 0) {
        const u32 entry = PICKS_STATE ? ((GLOBAL const u32 *)at(env, a->history_ids))[sequence] : sequence;
        UNROLLED(i, PAST) window[i] = load_at(env, &a->history, i, channel, entry);
    }
    if (EARLY) await_predecessor(env);
    if (TURNS) turn_values(a, env, channel - lane_index(), first - within, sequence, tile);
    if (!exists) return;

    UNROLLED(i, PAST + RUN) {
        if (first + i >= PAST)
            window[i] = TURNS ? tile[lane_index() * TURNED_PITCH + within + i]
                              : load_at(env, &a->fresh, min(first + i - PAST, a->tokens - 1), channel, sequence);
    }
    StepOperands operands[RUN];
    UNROLLED(t, RUN)
        load_step_operands(env, a->steps, 0, make_place(channel, min(first + t, a->tokens - 1), sequence, 0),
                           &operands[t]);
    UNROLLED(t, RUN) {
        float sum = 0;
        UNROLLED(i, TAPS) sum = fma(window[t + i], weights[i], sum);
        if (first + t < a->tokens)
            store_dense(RESULT_FORMAT, element_at(env, &a->result, make_place(channel, first + t, sequence, 0)),
                        apply_steps(a->steps, 0, &operands[t], sum, 0));
    }
    if (WRITES_BACK && first == 0) write_history(a, env, window, channel, sequence);
}

KERNEL(ConvolutionArgs, run)
