// Attention for many rows on Hopper. Four warps bring stages of keys and values into a ring in shared memory. The
// others are two teams, which take turns to start their products: a stage's scores, and the sums of the stage before.
// So one team's softmax runs while the other's products do.
#include "args/wgmma_attention.h"
#include "attention/work.h"
#include "prelude/wgmma.h"

#define KEY_STEPS ((KEY_SIZE + 15) / 16)
#define KEY_SLABS ((KEY_SIZE + 63) / 64)
#define STAGE_BYTES ((KEY_SLABS + VALUE_CHUNKS) * ROW_SLAB_BYTES)
#define SCORES (KEYS_PER_STAGE / 2)
#define SUMS (VALUE_CHUNKS * 32)
#define COPIERS 128
#define CONVERTS (KEY_FORMAT != FORMAT_F16 || VALUE_FORMAT != FORMAT_F16)

// What the mask does to a stage's keys, for the work-group's rows.
enum { HIDES_ALL, HIDES_NONE, VARIES };

enum { KEYS, VALUES };

INLINE u32 side_format(u32 side) { return side ? VALUE_FORMAT : KEY_FORMAT; }
INLINE u32 side_slabs(u32 side) { return side ? VALUE_CHUNKS : KEY_SLABS; }
INLINE u8 *side_at(Env env, u32 slot, u32 side) {
    return env.shared + slot * STAGE_BYTES + side * KEY_SLABS * ROW_SLAB_BYTES;
}
INLINE u8 *queries_at(Env env) { return side_at(env, ATTENTION_STAGES, KEYS); } // in slabs, like a stage's keys
INLINE u8 *signals_at(Env env) { return side_at(env, ATTENTION_STAGES, VALUES); }
INLINE Signal side_full(Env env, u32 slot, u32 side) { return shared_address(signals_at(env)) + 32 * slot + 16 * side; }
INLINE Signal side_free(Env env, u32 slot, u32 side) { return side_full(env, slot, side) + 8; }
INLINE u8 *stage_kinds(Env env) { return signals_at(env) + 32 * ATTENTION_STAGES; }

INLINE u8 *chunk_at(u8 *slabs, u32 row, u32 chunk) {
    return slabs + chunk / 8 * ROW_SLAB_BYTES + row * 128 + (chunk % 8 ^ row % 8) * 16;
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
INLINE void convert_rows(const AttentionArgs *a, Env env, const Work *w, u32 side, u32 stage, u8 *to) {
    const Operand *cache = side ? &a->values : &a->keys;
    const u32 chunks = 8 * side_slabs(side), chunk = thread_index() % chunks,
              element = min(8 * chunk, (side ? VALUE_SIZE : KEY_SIZE) - 8u);
    const u8 *head = row_at(env, cache, 0, w->key_head, w->sequence);
    _Pragma("unroll 4") for (u32 n = 0; n < KEYS_PER_STAGE * chunks / COPIERS; n++) {
        const u32 key = (n * COPIERS + thread_index() % COPIERS) / chunks;
        const u8 *row = head + min(stage * KEYS_PER_STAGE + key, a->key_count - 1) * cache->stride[1];
        *(uint4 *)chunk_at(to, key, chunk) = load_halves(side_format(side), row, element);
    }
    publish_shared();
}

INLINE void copy_stages(const AttentionArgs *a, Env env, const Work *w, const SlabMap *caches) {
    const bool leads = thread_index() % COPIERS == 0;
    if (!leads && !CONVERTS) return;
    Ring ring = {0, 0};
    ROLLED(stage, stage_count(a)) {
        if (stage_kinds(env)[stage] == HIDES_ALL) continue;
        SPECIALIZED(side, 2) {
            const Signal full = side_full(env, ring.slot, side);
            u8 *to = side_at(env, ring.slot, side);
            if (leads || side_format(side) != FORMAT_F16) await_signal(side_free(env, ring.slot, side), ring.lap ^ 1);
            if (side_format(side) != FORMAT_F16) convert_rows(a, env, w, side, stage, to), arrive(full, true);
            UNROLLED(n, side_format(side) == FORMAT_F16 ? side_slabs(side) : 0) {
                const uint4 first = make_uint4(64 * n, stage * KEYS_PER_STAGE, w->key_head, w->sequence);
                if (leads)
                    copy_slab(shared_address(to) + n * ROW_SLAB_BYTES, caches + side, first, KEYS_PER_STAGE, full,
                              false);
            }
        }
        advance_ring(&ring, ATTENTION_STAGES);
    }
}

// Lane 4 g + t has rows g and g + 8. Of scores and sums it has [4 j + 2 r + e] for row r and column 8 j + 2 t + e.
typedef struct {
    float scale[2], top[2], total[2];
    float sums[SUMS];
    u32 weights[SCORES / 2]; // of the stage whose values are not in the sums yet
} State;

INLINE u32 lane_row(const Work *w, u32 r) { return w->first_row + lane_index() / 4 + 8 * r; }

INLINE void start_rows(const AttentionArgs *a, Env env, const Work *w, State *s) {
    float2 q[2][2 * KEY_STEPS];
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
        UNROLLED(j, 2 * KEY_STEPS) {
            ((u32 *)chunk_at(queries_at(env), lane_row(w, r) % (ROW_WARPS * ROWS), j))[lane_index() % 4] =
                to_halves(q[r][j].x * inverse, q[r][j].y * inverse);
        }
        s->scale[r] = a->scale * range, s->top[r] = NO_SCORE, s->total[r] = 0;
    }
    publish_shared();
    UNROLLED(i, SUMS) s->sums[i] = 0;
    UNROLLED(i, SCORES / 2) s->weights[i] = 0;
}

INLINE void pin_state(State *s) {
    UNROLLED(i, SCORES / 2) pin_word(s->weights + i);
    UNROLLED(i, SUMS) pin_float(s->sums + i);
}

INLINE void start_scores(Env env, u32 team, u32 slot, float *scores) {
    open_multiplies();
    UNROLLED(n, KEY_STEPS) {
        const u32 offset = n / 4 * ROW_SLAB_BYTES + n % 4 * 32;
        start_shared_multiply(n ? ADD_SHARED : SET_SHARED, scores,
                              shared_address(queries_at(env)) + team * ROW_SLAB_BYTES / 2 + offset,
                              shared_address(side_at(env, slot, KEYS)) + offset, KEYS_PER_STAGE);
    }
    close_multiplies();
}

INLINE void start_sums(Env env, Ring values, State *s) {
    await_signal(side_full(env, values.slot, VALUES), values.lap);
    open_multiplies();
    UNROLLED(n, KEYS_PER_STAGE / 16) {
        start_multiply(ADD_ROWS, s->sums, s->weights + 4 * n,
                       shared_address(side_at(env, values.slot, VALUES)) + n * 16 * 128, 2 * SUMS);
    }
    close_multiplies();
}

INLINE void mask_scores(const AttentionArgs *a, Env env, const Work *w, const State *s, u32 stage, float *scores) {
    UNROLLED(r, 2) {
        const u32 head = row_head(w, lane_row(w, r)), first = stage * KEYS_PER_STAGE + lane_index() % 4 * 2;
        const u8 *mask = mask_row(a, env, row_token(a, lane_row(w, r)), SKIPS ? 0 : head, w->sequence);
        const float slope = mask_slope(a, head);
        UNROLLED(j, SCORES / 4) {
            const u32 halves = SKIPS && WHOLE_STAGES ? ((const u32 *)(mask + 2 * (u64)first))[4 * j] : 0;
            const float2 pair = SKIPS && WHOLE_STAGES ? make_float2(low_half(halves), high_half(halves))
                                                      : mask_pair(a, mask, first + 8 * j);
            UNROLLED(e, 2)
                scores[4 * j + 2 * r + e] =
                    score_of(a, scores[4 * j + 2 * r + e], s->scale[r], e ? pair.y : pair.x, slope);
        }
    }
}

// Turns products into weights. Returns by how much the earlier ones shrink.
INLINE void weigh_scores(const AttentionArgs *a, Env env, const Work *w, State *s, u32 stage, float *scores,
                         float *decays) {
    if (SOFTCAP || ((MASKED || !WHOLE_STAGES) && stage_kinds(env)[stage] != HIDES_NONE)) {
        mask_scores(a, env, w, s, stage, scores);
    } else {
        UNROLLED(i, SCORES) scores[i] *= LOG2_E * s->scale[i / 2 % 2];
    }
    UNROLLED(r, 2) {
        float *row = scores + 2 * r, tops[2] = {s->top[r], row[1]}, totals[2] = {0, 0};
        UNROLLED(i, SCORES / 2) tops[i % 2] = fmax(tops[i % 2], row[i / 2 * 4 + i % 2]);
        const float top = reduce_lanes(env, MAXIMUM, 4, fmax(tops[0], tops[1]));
        UNROLLED(i, SCORES / 2) {
            float *score = row + i / 2 * 4 + i % 2;
            totals[i % 2] += *score = fast_exp2(*score - top);
        }
        decays[r] = fast_exp2(s->top[r] - top);
        s->top[r] = top, s->total[r] = fma(s->total[r], decays[r], totals[0] + totals[1]);
    }
}

INLINE void await_turn(u32 team) { await_threads(1 + team, 32 * ROW_WARPS); }
INLINE void end_turn(u32 team) { pass_threads(2 - team, 32 * ROW_WARPS); }

// Before the first stage the weights are zero, and meet that stage's own values.
INLINE void attend(const AttentionArgs *a, Env env, const Work *w, u32 team) {
    State s;
    Ring keys = {0, 0}, values = {0, 0};
    bool started = false;
    start_rows(a, env, w, &s);
    if (team) end_turn(team);
    ROLLED(stage, stage_count(a)) {
        if (stage_kinds(env)[stage] == HIDES_ALL) continue;
        float scores[SCORES], decays[2];
        await_signal(side_full(env, keys.slot, KEYS), keys.lap);
        pin_state(&s);
        await_turn(team);
        start_scores(env, team, keys.slot, scores);
        start_sums(env, values, &s);
        end_turn(team);

        await_older_multiplies();
        UNROLLED(i, SCORES) pin_float(scores + i);
        arrive(side_free(env, keys.slot, KEYS), lane_index() == 0);
        weigh_scores(a, env, w, &s, stage, scores, decays);
        UNROLLED(i, SCORES) pin_float(scores + i);

        await_signal(side_full(env, values.slot, VALUES), values.lap); // its loop keeps ptxas from waiting sooner
        await_all_multiplies();
        pin_state(&s);
        arrive(side_free(env, values.slot, VALUES), lane_index() == 0 && started);
        UNROLLED(i, SUMS) s.sums[i] *= decays[i / 2 % 2];
        UNROLLED(i, SCORES / 2) s.weights[i] = to_halves(scores[2 * i], scores[2 * i + 1]);
        values = keys, started = true;
        advance_ring(&keys, ATTENTION_STAGES);
    }
    pin_state(&s);
    await_turn(team);
    if (started) start_sums(env, values, &s), await_all_multiplies(), pin_state(&s);
    if (!team) end_turn(team);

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

INLINE void run(const WgmmaAttentionArgs *args, Env env) {
    const AttentionArgs *a = &args->attention;
    const u32 warp = warp_index(env);
    const Work first = find_work(a, 0), w = find_work(a, warp);
    SPECIALIZED(side, 2) {
        if (thread_index() >= ATTENTION_STAGES) continue;
        init_signal(side_full(env, thread_index(), side), side_format(side) == FORMAT_F16 ? side_slabs(side) : COPIERS);
        init_signal(side_free(env, thread_index(), side), ROW_WARPS);
        publish_shared();
    }
    await_predecessor(env);
    for (u32 stage = warp; stage < stage_count(a); stage += WARPS) {
        const u32 kind = classify_stage(a, env, &first, stage);
        if (lane_index() == 0) stage_kinds(env)[stage] = (u8)kind;
    }
    group_barrier();
    if (warp >= ROW_WARPS) {
        yield_registers(CONVERTS ? 56 : 24);
        copy_stages(a, env, &first, args->caches);
    } else {
        claim_registers(CONVERTS ? 224 : 240);
        attend(a, env, &w, warp / 4);
    }
}

KERNEL(WgmmaAttentionArgs, run)
