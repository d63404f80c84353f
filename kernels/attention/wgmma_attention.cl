// Attention for many rows on Hopper. Four warps bring stages of keys and values into a ring in shared memory. The
// others are two teams, which take turns to start their products: a stage's scores, and the sums of the stage before.
// So one team's softmax runs while the other's products do.
//
// A team holds sums for at most 256 values. For larger heads both teams have the same rows, and half of the values
// each. The work-groups of a SPLIT launch take the stages in turn.
#include "args/wgmma_attention.h"
#include "attention/merge.h"
#include "prelude/wgmma.h"

#define MULTIPLIERS 8
#define SAME_ROWS (ROW_WARPS < MULTIPLIERS)
#define KEY_STEPS ((KEY_SIZE + 15) / 16)
#define KEY_SLABS ((KEY_SIZE + 63) / 64)
#define TEAM_SLABS (SAME_ROWS ? VALUE_SLABS / 2 : VALUE_SLABS)
#define SLAB_BYTES (KEYS_PER_STAGE * 128)
#define QUERY_SLAB_BYTES (ROW_WARPS * ROWS * 128)
#define STAGE_BYTES ((KEY_SLABS + VALUE_SLABS) * SLAB_BYTES)
#define SCORES (KEYS_PER_STAGE / 2)
#define SUMS (TEAM_SLABS * 32)
#define COPIERS 128
#define CONVERTS (KEY_FORMAT != FORMAT_F16 || VALUE_FORMAT != FORMAT_F16)

// What the mask does to a stage's keys, for the work-group's rows.
enum { HIDES_ALL, HIDES_NONE, VARIES };

enum { KEYS, VALUES };

INLINE u32 side_format(u32 side) { return side ? VALUE_FORMAT : KEY_FORMAT; }
INLINE u32 side_slabs(u32 side) { return side ? VALUE_SLABS : KEY_SLABS; }
INLINE u8 *side_at(Env env, u32 slot, u32 side) {
    return env.shared + slot * STAGE_BYTES + side * KEY_SLABS * SLAB_BYTES;
}
INLINE u8 *queries_at(Env env) { return side_at(env, DEPTH, KEYS); }
INLINE u8 *signals_at(Env env) { return queries_at(env) + KEY_SLABS * QUERY_SLAB_BYTES; }
INLINE Signal side_full(Env env, u32 slot, u32 side) { return shared_address(signals_at(env)) + 32 * slot + 16 * side; }
INLINE Signal side_free(Env env, u32 slot, u32 side) { return side_full(env, slot, side) + 8; }
INLINE u8 *stage_kinds(Env env) { return signals_at(env) + 32 * DEPTH; }

INLINE u8 *chunk_at(u8 *slabs, u32 slab_bytes, u32 row, u32 chunk) {
    return slabs + chunk / 8 * slab_bytes + row * 128 + (chunk % 8 ^ row % 8) * 16;
}

// Of the work-group's own stages.
INLINE u32 stage_count(const AttentionArgs *a, const Work *w) {
    const u32 all = divide_up(a->key_count, KEYS_PER_STAGE);
    return SPLIT ? divide_up(all - w->split, a->splits) : all;
}

INLINE u32 first_key(const AttentionArgs *a, const Work *w, u32 stage) {
    return (SPLIT ? stage * a->splits + w->split : stage) * KEYS_PER_STAGE;
}

// By one warp, whose lanes take eight keys of a token each.
INLINE u32 classify_stage(const AttentionArgs *a, Env env, const Work *first, u32 stage) {
    const u32 lanes = KEYS_PER_STAGE / 8, key = first_key(a, first, stage) + lane_index() % lanes * 8;
    u32 visible = !SKIPS, nonzero = (MASKED && !SKIPS) || key + 8 > a->key_count;
    if (SKIPS && key < a->key_count) {
        const uint2 seen = survey_mask(a, env, first, ROW_WARPS * ROWS, lane_index() / lanes, 32 / lanes, key, 1);
        visible |= seen.x, nonzero |= seen.y;
    }
    return !lanes_where(env, visible) ? HIDES_ALL : lanes_where(env, nonzero) ? VARIES : HIDES_NONE;
}

// Past the last key or a head's end, the last ones stand in. They get no weight, meet zeros, or are not stored.
INLINE void convert_rows(const AttentionArgs *a, Env env, const Work *w, u32 side, u32 stage, u8 *to) {
    const Operand *cache = side ? &a->values : &a->keys;
    const u32 chunks = 8 * side_slabs(side);
    const u8 *head = row_at(env, cache, 0, w->key_head, w->sequence);
    _Pragma("unroll 4") for (u32 i = 0; i < KEYS_PER_STAGE * chunks / COPIERS; i++) {
        const u32 n = i * COPIERS + thread_index() % COPIERS, key = n / chunks, chunk = n % chunks;
        const u8 *row = head + min(first_key(a, w, stage) + key, a->key_count - 1) * cache->stride[1];
        *(uint4 *)chunk_at(to, SLAB_BYTES, key, chunk) =
            load_halves(side_format(side), row, min(8 * chunk, (side ? VALUE_SIZE : KEY_SIZE) - 8u));
    }
    publish_shared();
}

INLINE void copy_stages(const AttentionArgs *a, Env env, const Work *w, const SlabMap *caches) {
    const bool leads = thread_index() % COPIERS == 0;
    if (!leads && !CONVERTS) return;
    Ring ring = {0, 0};
    ROLLED(stage, stage_count(a, w)) {
        if (stage_kinds(env)[stage] == HIDES_ALL) continue;
        SPECIALIZED(side, 2) {
            const Signal full = side_full(env, ring.slot, side);
            u8 *to = side_at(env, ring.slot, side);
            if (leads || side_format(side) != FORMAT_F16) await_signal(side_free(env, ring.slot, side), ring.lap ^ 1);
            if (side_format(side) != FORMAT_F16) convert_rows(a, env, w, side, stage, to), arrive(full, true);
            UNROLLED(n, side_format(side) == FORMAT_F16 ? side_slabs(side) : 0) {
                const uint4 first = make_uint4(64 * n, first_key(a, w, stage), w->key_head, w->sequence);
                if (leads)
                    copy_slab(shared_address(to) + n * SLAB_BYTES, caches + side, first, KEYS_PER_STAGE, full, false);
            }
        }
        advance_ring(&ring, DEPTH);
    }
}

// Lane 4 g + t has rows g and g + 8. Of scores and sums it has [4 j + 2 r + e] for row r and column 8 j + 2 t + e.
typedef struct {
    float scale[2], top[2], total[2];
    float sums[SUMS];
    u32 weights[SCORES / 2]; // of the stage whose values are not in the sums yet
} State;

INLINE u32 lane_row(const Work *w, u32 r) { return w->first_row + lane_index() / 4 + 8 * r; }

// A warp brings its rows into the halves' range, a few at a time. Returns the scales of the lane's two.
INLINE float2 stage_queries(const AttentionArgs *a, Env env, const Work *w, bool stores) {
    const u32 runs = divide_up(KEY_SIZE, 128), together = (runs == 1 ? 16 : runs == 2 ? 8 : 4) / RESIDENTS;
    float2 scales = make_float2(0.0f, 0.0f);
    ROLLED(batch, ROWS / together) {
        float q[16][(KEY_SIZE + 127) / 128][4];
        UNROLLED(i, together) {
            const u32 row = w->first_row + batch * together + i;
            const u8 *query = row_at(env, &a->queries, row_token(a, row), row_head(w, row), w->sequence);
            UNROLLED(n, runs)
                load_padded_run(FORMAT_F32, true, query, 128 * n + 4 * lane_index(), KEY_SIZE, 4, q[i][n]);
        }
        UNROLLED(i, together) {
            const u32 row = batch * together + i;
            float largest = 0;
            UNROLLED(j, 4 * runs) largest = fmax(largest, fabs(q[i][j / 4][j % 4]));
            const float range = half_range_scale(as_float(largest_of_lanes(as_uint(largest)))),
                        inverse = inverse_power_of_two(range);
            if (row == lane_index() / 4) scales.x = a->scale * range;
            if (row == lane_index() / 4 + 8) scales.y = a->scale * range;
            UNROLLED(n, runs) {
                const u32 chunk = 16 * n + lane_index() / 2;
                u8 *to = chunk_at(queries_at(env), QUERY_SLAB_BYTES, w->first_row % (ROW_WARPS * ROWS) + row, chunk);
                const float *v = q[i][n];
                if (stores && chunk < 2 * KEY_STEPS)
                    ((uint2 *)to)[lane_index() % 2] = make_uint2(to_halves(v[0] * inverse, v[1] * inverse),
                                                                 to_halves(v[2] * inverse, v[3] * inverse));
            }
        }
    }
    publish_shared();
    return scales;
}

INLINE void pin_state(State *s) {
    UNROLLED(i, SCORES / 2) pin_word(s->weights + i);
    UNROLLED(i, SUMS) pin_float(s->sums + i);
}

INLINE void start_scores(Env env, u32 team, u32 slot, float *scores) {
    open_multiplies();
    const u32 queries = shared_address(queries_at(env)) + (SAME_ROWS ? 0 : team * QUERY_SLAB_BYTES / 2);
    UNROLLED(n, KEY_STEPS) {
        start_shared_multiply(
            n ? ADD_SHARED : SET_SHARED, scores, lines_at(queries, n / 4 * QUERY_SLAB_BYTES + n % 4 * 32),
            lines_at(shared_address(side_at(env, slot, KEYS)), n / 4 * SLAB_BYTES + n % 4 * 32), KEYS_PER_STAGE);
    }
    close_multiplies();
}

INLINE void start_sums(Env env, u32 team, Ring values, State *s) {
    const u32 first =
        shared_address(side_at(env, values.slot, VALUES)) + (SAME_ROWS ? team * TEAM_SLABS * SLAB_BYTES : 0);
    await_signal(side_full(env, values.slot, VALUES), values.lap);
    open_multiplies();
    UNROLLED(n, KEYS_PER_STAGE / 16)
        start_multiply_by_rows(s->sums, s->weights + 4 * n, lines_at(first, n * 16 * 128), SLAB_BYTES, 2 * SUMS);
    close_multiplies();
}

INLINE void mask_scores(const AttentionArgs *a, Env env, const Work *w, const State *s, u32 stage, float *scores) {
    UNROLLED(r, 2) {
        const u32 head = row_head(w, lane_row(w, r)), first = first_key(a, w, stage) + lane_index() % 4 * 2;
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

INLINE void await_turn(u32 team) { await_threads(1 + team, 32 * MULTIPLIERS); }
INLINE void end_turn(u32 team) { pass_threads(2 - team, 32 * MULTIPLIERS); }

INLINE void store_rows(const AttentionArgs *a, Env env, const Work *w, u32 team, const State *s) {
    const u32 first = (SAME_ROWS ? team * 2 * SUMS : 0) + lane_index() % 4 * 2;
    UNROLLED(r, 2) {
        const u32 row = lane_row(w, r);
        const float total = reduce_lanes(env, SUM, 4, s->total[r]);
        if (!row_exists(a, row)) continue;
        const float factor = SPLIT ? 1 : result_factor(a, env, row_head(w, row), s->top[r], total);
        float *result = SPLIT ? split_row_at(a, env, w, row, w->split)
                              : (float *)row_at(env, &a->result, row_head(w, row), row / GROUP, w->sequence);
        if (SPLIT && first == 0) *(float4 *)(result + VALUE_SIZE) = make_float4(s->top[r], total, 0.0f, 0.0f);
        UNROLLED(j, SUMS / 4) {
            const float2 pair = make_float2(s->sums[4 * j + 2 * r] * factor, s->sums[4 * j + 2 * r + 1] * factor);
            if (VALUE_SIZE < 64 * VALUE_SLABS && first + 8 * j >= VALUE_SIZE) continue;
            if (HANDS_OVER) ((u32 *)result)[first / 2 + 4 * j] = to_halves(pair.x, pair.y);
            else ((float2 *)(result + first))[4 * j] = pair;
        }
    }
}

// Before the first stage the weights are zero, and meet that stage's own values.
INLINE void attend(const AttentionArgs *a, Env env, const Work *w, u32 team, float2 scales) {
    State s = {{scales.x, scales.y}, {NO_SCORE, NO_SCORE}};
    Ring keys = {0, 0}, values = {0, 0};
    bool started = false;
    if (team) end_turn(team);
    ROLLED(stage, stage_count(a, w)) {
        if (stage_kinds(env)[stage] == HIDES_ALL) continue;
        float scores[SCORES], decays[2];
        await_signal(side_full(env, keys.slot, KEYS), keys.lap);
        pin_state(&s);
        await_turn(team);
        start_scores(env, team, keys.slot, scores);
        start_sums(env, team, values, &s);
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
        advance_ring(&keys, DEPTH);
    }
    pin_state(&s);
    await_turn(team);
    if (started) start_sums(env, team, values, &s), await_all_multiplies(), pin_state(&s);
    if (!team) end_turn(team);
    store_rows(a, env, w, team, &s);
}

INLINE void run(const WgmmaAttentionArgs *args, Env env) {
    const AttentionArgs *a = &args->attention;
    const u32 warp = warp_index(env);
    const Work first = find_work(a, 0), w = find_work(a, warp % ROW_WARPS);
    SPECIALIZED(side, 2) {
        if (thread_index() >= DEPTH) continue;
        init_signal(side_full(env, thread_index(), side), side_format(side) == FORMAT_F16 ? side_slabs(side) : COPIERS);
        init_signal(side_free(env, thread_index(), side), MULTIPLIERS);
        publish_shared();
    }
    await_predecessor(env);
    const float2 scales = warp < MULTIPLIERS ? stage_queries(a, env, &w, warp < ROW_WARPS) : make_float2(0.0f, 0.0f);
    for (u32 stage = WARPS - 1 - warp; stage < stage_count(a, &w); stage += WARPS) {
        const u32 kind = classify_stage(a, env, &first, stage);
        if (lane_index() == 0) stage_kinds(env)[stage] = (u8)kind;
    }
    group_barrier();
    if (warp >= MULTIPLIERS) {
        yield_registers(CONVERTS ? 56 : 24);
        copy_stages(a, env, &first, args->caches);
    } else {
        claim_registers(CONVERTS ? 224 : RESIDENTS > 1 ? 104 : 240);
        attend(a, env, &w, warp / 4, scales);
    }
}

KERNEL(WgmmaAttentionArgs, run)
