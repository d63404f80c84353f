// Attention for many rows on Hopper. Four warps copy stages of keys and values into a ring in shared memory. The others
// are two teams of four, so that one team's softmax runs while the other's products do.
#include "attention/work.h"
#include "prelude/wgmma.h"

#define KEY_STEPS ((KEY_SIZE + 15) / 16)
#define KEY_SLABS ((KEY_SIZE + 63) / 64)
#define STAGE_BYTES ((KEY_SLABS + VALUE_CHUNKS) * ROW_SLAB_BYTES)
#define SCORES (KEYS_PER_STAGE / 2)
#define SUMS (VALUE_CHUNKS * 32)
#define COPIERS 128

// What the mask does to a stage's keys, for the work-group's rows.
enum { HIDES_ALL, HIDES_NONE, VARIES };

INLINE u8 *stage_at(Env env, u32 slot) { return env.shared + slot * STAGE_BYTES; }
INLINE u8 *signals_at(Env env) { return stage_at(env, ATTENTION_STAGES) + KEY_STEPS * ROW_WARPS * 32 * 16; }
INLINE Signal stage_full(Env env, u32 slot) { return shared_address(signals_at(env)) + 16 * slot; }
INLINE Signal stage_free(Env env, u32 slot) { return stage_full(env, slot) + 8; }
INLINE u8 *stage_kinds(Env env) { return signals_at(env) + 16 * ATTENTION_STAGES; }

// Each thread's own fragments. Held in registers from stage to stage, ptxas 13.0 overwrites them with the weights.
INLINE uint4 *query_at(Env env, u32 step) {
    return (uint4 *)stage_at(env, ATTENTION_STAGES) + step * ROW_WARPS * 32 + thread_index();
}

INLINE u32 stage_count(const AttentionArgs *a) { return divide_up(a->key_count, KEYS_PER_STAGE); }

// By one warp, half of it for each token.
INLINE u32 classify_stage(const AttentionArgs *a, Env env, const Work *first, u32 stage) {
    const u32 key = stage * KEYS_PER_STAGE + lane_index() % 16 * 8,
              last_token = row_token(a, first->first_row + ROW_WARPS * ROWS - 1);
    u32 visible = !SKIPS, nonzero = (MASKED && !SKIPS) || key + 8 > a->key_count;
    if (SKIPS && key < a->key_count) {
        _Pragma("unroll 16") for (u32 token = row_token(a, first->first_row) + lane_index() / 16; token <= last_token;
                                  token += 2) {
            const uint4 mask = *(const uint4 *)(mask_row(a, env, token, 0, first->sequence) + 2 * key);
            UNROLLED(i, 4) visible |= word_of(mask, i) ^ 0xfc00fc00u, nonzero |= word_of(mask, i);
        }
    }
    return !lanes_where(env, visible) ? HIDES_ALL : lanes_where(env, nonzero) ? VARIES : HIDES_NONE;
}

// Past the last key or a head's end, the last ones stand in. They get no weight, meet zeros, or are not stored.
INLINE void copy_rows(const AttentionArgs *a, Env env, const Work *w, const Operand *cache, u32 format, u32 size,
                      u32 stage, u8 *to) {
    const u32 chunks = divide_up(size, 64) * 8, chunk = thread_index() % chunks, element = min(8 * chunk, size - 8);
    const u8 *head = row_at(env, cache, 0, w->key_head, w->sequence);
    _Pragma("unroll 4") for (u32 n = 0; n < KEYS_PER_STAGE * chunks / COPIERS; n++) {
        const u32 key = (n * COPIERS + thread_index() % COPIERS) / chunks;
        const u8 *row = head + min(stage * KEYS_PER_STAGE + key, a->key_count - 1) * cache->stride[1];
        u8 *place = to + chunk / 8 * ROW_SLAB_BYTES + key * 128 + (chunk % 8 ^ key % 8) * 16;
        if (format == FORMAT_F16) start_copy(shared_address(place), row + 2 * element, true);
        else *(uint4 *)place = load_halves(format, row, element);
    }
}

// A stage is announced once the next one's copies have started.
INLINE void copy_stages(const AttentionArgs *a, Env env, const Work *w) {
    Ring ring = {0, 0};
    Signal previous = 0;
    for (u32 stage = 0; stage <= stage_count(a); stage++) {
        if (stage < stage_count(a)) {
            if (stage_kinds(env)[stage] == HIDES_ALL) continue;
            await_signal(stage_free(env, ring.slot), ring.lap ^ 1);
            copy_rows(a, env, w, &a->keys, KEY_FORMAT, KEY_SIZE, stage, stage_at(env, ring.slot));
            copy_rows(a, env, w, &a->values, VALUE_FORMAT, VALUE_SIZE, stage,
                      stage_at(env, ring.slot) + KEY_SLABS * ROW_SLAB_BYTES);
        }
        close_copies();
        await_older_copies();
        publish_shared();
        arrive(previous, previous != 0);
        previous = stage_full(env, ring.slot);
        advance_ring(&ring, ATTENTION_STAGES);
    }
}

// Lane 4 g + t has rows g and g + 8. Of scores and sums it has [4 j + 2 r + e] for row r and column 8 j + 2 t + e.
typedef struct {
    float scale[2], top[2], total[2];
    float sums[SUMS];
} State;

INLINE u32 lane_row(const Work *w, u32 r) { return w->first_row + lane_index() / 4 + 8 * r; }

INLINE void start_rows(const AttentionArgs *a, Env env, const Work *w, State *s) {
    float2 q[2][2 * KEY_STEPS];
    u32 halves[2][2 * KEY_STEPS];
    UNROLLED(r, 2) {
        const float2 *query = (const float2 *)row_at(env, &a->queries, row_token(a, lane_row(w, r)),
                                                     row_head(w, lane_row(w, r)), w->sequence);
        UNROLLED(j, 2 * KEY_STEPS) q[r][j] = 8 * j < KEY_SIZE ? query[4 * j + lane_index() % 4] : make_float2(0, 0);
    }
    UNROLLED(r, 2) {
        float largest = 0;
        UNROLLED(j, 2 * KEY_STEPS) largest = fmax(largest, fmax(fabs(q[r][j].x), fabs(q[r][j].y)));
        const float range = half_range_scale(reduce_lanes(env, MAXIMUM, 4, largest)),
                    inverse = inverse_power_of_two(range);
        UNROLLED(j, 2 * KEY_STEPS) halves[r][j] = to_halves(q[r][j].x * inverse, q[r][j].y * inverse);
        s->scale[r] = a->scale * range, s->top[r] = NO_SCORE, s->total[r] = 0;
    }
    UNROLLED(n, KEY_STEPS)
        *query_at(env, n) = make_uint4(halves[0][2 * n], halves[1][2 * n], halves[0][2 * n + 1], halves[1][2 * n + 1]);
    UNROLLED(i, SUMS) s->sums[i] = 0;
}

INLINE void score_stage(const AttentionArgs *a, Env env, const Work *w, const State *s, u32 stage, u32 keys,
                        float *scores) {
    u32 queries[KEY_STEPS][4];
    UNROLLED(n, KEY_STEPS) {
        const uint4 fragment = *query_at(env, n);
        UNROLLED(i, 4) queries[n][i] = word_of(fragment, i);
    }
    UNROLLED(i, 4 * KEY_STEPS) pin_word(&queries[i / 4][i % 4]);
    open_multiplies();
    UNROLLED(n, KEY_STEPS)
        start_multiply(n ? ADD_COLUMNS : SET_COLUMNS, scores, queries[n], keys + n / 4 * ROW_SLAB_BYTES + n % 4 * 32,
                       KEYS_PER_STAGE);
    close_multiplies();
    await_all_multiplies();
    UNROLLED(i, SCORES) pin_float(scores + i);
    if (stage_kinds(env)[stage] == HIDES_NONE) {
        UNROLLED(i, SCORES) scores[i] = score_of(a, scores[i], s->scale[i / 2 % 2], -0.0f, 1);
        return;
    }
    UNROLLED(r, 2) {
        const u32 head = row_head(w, lane_row(w, r)), first = stage * KEYS_PER_STAGE + lane_index() % 4 * 2;
        const u8 *mask = mask_row(a, env, row_token(a, lane_row(w, r)), SKIPS ? 0 : head, w->sequence);
        const float slope = mask_slope(a, head);
        UNROLLED(j, SCORES / 4) {
            const float2 pair = mask_pair(a, mask, first + 8 * j);
            UNROLLED(e, 2)
                scores[4 * j + 2 * r + e] =
                    score_of(a, scores[4 * j + 2 * r + e], s->scale[r], e ? pair.y : pair.x, slope);
        }
    }
}

INLINE void weigh_stage(Env env, State *s, u32 values, const float *scores) {
    u32 weights[SCORES / 2];
    UNROLLED(r, 2) {
        float top = s->top[r], total = 0;
        UNROLLED(j, SCORES / 4) top = fmax(top, fmax(scores[4 * j + 2 * r], scores[4 * j + 2 * r + 1]));
        top = reduce_lanes(env, MAXIMUM, 4, top);
        const float decay = fast_exp2(s->top[r] - top);
        UNROLLED(j, SCORES / 4) {
            const float first = fast_exp2(scores[4 * j + 2 * r] - top),
                        second = fast_exp2(scores[4 * j + 2 * r + 1] - top);
            weights[2 * j + r] = to_halves(first, second), total += first + second;
        }
        UNROLLED(i, SUMS / 2) s->sums[i / 2 * 4 + 2 * r + i % 2] *= decay;
        s->top[r] = top, s->total[r] = fma(s->total[r], decay, total);
    }
    UNROLLED(i, SCORES / 2) pin_word(weights + i);
    UNROLLED(i, SUMS) pin_float(s->sums + i);
    open_multiplies();
    UNROLLED(n, KEYS_PER_STAGE / 16)
        start_multiply(ADD_ROWS, s->sums, weights + 4 * n, values + n * 16 * 128, 2 * SUMS);
    close_multiplies();
    await_all_multiplies();
    UNROLLED(i, SUMS) pin_float(s->sums + i);
}

INLINE void attend(const AttentionArgs *a, Env env, const Work *w) {
    State s;
    Ring ring = {0, 0};
    start_rows(a, env, w, &s);
    ROLLED(stage, stage_count(a)) {
        if (stage_kinds(env)[stage] == HIDES_ALL) continue;
        const u32 keys = shared_address(stage_at(env, ring.slot));
        float scores[SCORES];
        await_signal(stage_full(env, ring.slot), ring.lap);
        score_stage(a, env, w, &s, stage, keys, scores);
        weigh_stage(env, &s, keys + KEY_SLABS * ROW_SLAB_BYTES, scores);
        arrive(stage_free(env, ring.slot), lane_index() == 0);
        advance_ring(&ring, ATTENTION_STAGES);
    }
    UNROLLED(r, 2) {
        const u32 row = lane_row(w, r);
        const float factor = result_factor(a, env, row_head(w, row), s.top[r], reduce_lanes(env, SUM, 4, s.total[r]));
        float2 *result =
            (float2 *)row_at(env, &a->result, row_head(w, row), row / GROUP, w->sequence) + lane_index() % 4;
        UNROLLED(j, VALUE_SIZE / 8) {
            if (row_exists(a, row))
                result[4 * j] = make_float2(s.sums[4 * j + 2 * r] * factor, s.sums[4 * j + 2 * r + 1] * factor);
        }
    }
}

INLINE void run(const AttentionArgs *a, Env env) {
    const u32 warp = warp_index(env);
    const Work first = find_work(a, 0), w = find_work(a, warp);
    if (thread_index() < ATTENTION_STAGES) {
        init_signal(stage_full(env, thread_index()), COPIERS);
        init_signal(stage_free(env, thread_index()), ROW_WARPS);
    }
    await_predecessor(env);
    for (u32 stage = warp; stage < stage_count(a); stage += WARPS) {
        const u32 kind = classify_stage(a, env, &first, stage);
        if (lane_index() == 0) stage_kinds(env)[stage] = (u8)kind;
    }
    group_barrier();
    if (warp >= ROW_WARPS) {
        yield_registers(56);
        copy_stages(a, env, &first);
    } else {
        claim_registers(224);
        attend(a, env, &w);
    }
}

KERNEL(AttentionArgs, run)
