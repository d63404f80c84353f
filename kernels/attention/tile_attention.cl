// Attention with a tile multiply. A warp takes 16 keys in a step, straight from the cache into fragments, and skips the
// steps that the mask hides from all its rows.
//
// With many rows, each warp has its own. With few (SHARED_ROWS), a work-group's warps have the same rows and take steps
// in turn, and so may several work-groups (SPLIT). With an EARLY_MASK, they prefetch while the launch before still
// runs. With EARLY_CACHES as well, they load their first step.
#include "attention/fresh.h"
#include "attention/shared_rows.h"

// The warp's steps that have a visible key. Each lane looks at one of the next 32.
typedef struct {
    u32 first, stride, visible;
} Steps;

INLINE u32 visible_steps(const AttentionArgs *a, Env env, const Work *w, const Steps *steps) {
    const u32 key = (steps->first + lane_index() * steps->stride) * KEYS_PER_STEP;
    return lanes_where(env, key < a->key_count && (!SKIPS || survey_mask(a, env, w, ROWS, 0, 1, key, 2).x));
}

INLINE u32 first_visible(const Steps *steps) {
    return steps->first + (31 - clz(steps->visible & (0 - steps->visible))) * steps->stride;
}

INLINE u32 next_step(const AttentionArgs *a, Env env, const Work *w, Steps *steps) {
    while (!steps->visible) {
        steps->first += 32 * steps->stride;
        if (steps->first * KEYS_PER_STEP >= a->key_count) return NO_STEP;
        steps->visible = visible_steps(a, env, w, steps);
    }
    const u32 step = first_visible(steps);
    steps->visible &= steps->visible - 1;
    return step;
}

// The step after the one that was taken last, as far as the mask has been read.
INLINE u32 likely_after(const Steps *steps, u32 step) {
    if (steps->visible) return first_visible(steps);
    return step == steps->first + 31 * steps->stride ? step + steps->stride : NO_STEP;
}

// Lane 4 g + t holds eight adjacent elements of each chunk: those at 8 t of keys g and g + 8, and those at 8 g of the
// values 2 t, 2 t + 1, 2 t + 8 and 2 t + 9. It has the mask for those four keys, in its rows g and g + 8.
typedef struct {
    uint4 keys[2][KEY_CHUNKS], values[4][VALUE_CHUNKS];
    float mask[OCTETS][4];
} Tile;

INLINE u32 scored_key(u32 step, u32 i) { return step * KEYS_PER_STEP + 8 * i + lane_index() / 4; }
INLINE u32 weighed_key(u32 step, u32 i) { return step * KEYS_PER_STEP + lane_index() % 4 * 2 + i % 2 + i / 2 * 8; }
INLINE u32 key_element(u32 chunk) { return 32 * chunk + lane_index() % 4 * 8; }
INLINE u32 value_element(u32 chunk) { return 64 * chunk + lane_index() / 4 * 8; }

// Past a head's end the last elements stand in. They meet zeros in the query, or are not stored.
INLINE void load_keys(const AttentionArgs *a, Env env, const Work *w, u32 step, LOCAL u8 *slot, Tile *tile) {
    UNROLLED(i, 2) {
        GLOBAL const u8 *row = cached_row(a, env, w, 0, step, scored_key(0, i), slot);
        UNROLLED(c, KEY_CHUNKS) tile->keys[i][c] = load_halves(KEY_FORMAT, row, min(key_element(c), KEY_SIZE - 8u));
    }
    UNROLLED(o, OCTETS) {
        const u32 row = w->first_row + 8 * o + lane_index() / 4;
        GLOBAL const u8 *mask = mask_row(a, env, row_token(a, row), SKIPS ? 0 : row_head(w, row), w->sequence);
        UNROLLED(i, 2) {
            const float2 pair = mask_pair(a, mask, weighed_key(step, 2 * i));
            tile->mask[o][2 * i] = pair.x, tile->mask[o][2 * i + 1] = pair.y;
        }
    }
}

INLINE void load_values(const AttentionArgs *a, Env env, const Work *w, u32 step, LOCAL u8 *slot, Tile *tile) {
    UNROLLED(i, 4) {
        GLOBAL const u8 *row = cached_row(a, env, w, 1, step, weighed_key(0, i), slot);
        UNROLLED(c, VALUE_CHUNKS)
            tile->values[i][c] = load_halves(VALUE_FORMAT, row, min(value_element(c), VALUE_SIZE - 8u));
    }
}

// A warp holds one step, which is too little to keep the memory busy.
INLINE void prefetch_step(const AttentionArgs *a, Env env, const Work *w, u32 step) {
    const u32 key = step * KEYS_PER_STEP + lane_index() % KEYS_PER_STEP;
    UNROLLED(side, 2) {
        GLOBAL const u8 *row = row_at(env, side ? &a->values : &a->keys, key, w->key_head, w->sequence);
        UNROLLED(i, divide_up(head_bytes(side), 128)) {
            if (step != NO_STEP && key < a->key_count)
                prefetch_line(row + min(128 * i + lane_index() / KEYS_PER_STEP * 64, head_bytes(side) - 1));
        }
    }
}

// The cache's copy of the fresh token may not have arrived.
INLINE void patch_tile(LOCAL const Fresh *fresh, const u32 *fresh_keys, u32 step, Tile *tile) {
    if (fresh_keys[0] / KEYS_PER_STEP != step && fresh_keys[1] / KEYS_PER_STEP != step) return;
    UNROLLED(i, 2 * KEY_CHUNKS) {
        if (scored_key(step, i % 2) == fresh_keys[0])
            tile->keys[i % 2][i / 2] = fresh->key[min(key_element(i / 2), KEY_SIZE - 8u) / 8];
    }
    UNROLLED(i, 4 * VALUE_CHUNKS) {
        if (weighed_key(step, i % 4) == fresh_keys[1])
            tile->values[i % 4][i / 4] = fresh->value[min(value_element(i / 4), VALUE_SIZE - 8u) / 8];
    }
}

// Waits for a side of a staged step, and does the same to it.
INLINE void take_rows(const AttentionArgs *a, Env env, const Work *w, LOCAL const Fresh *fresh, u32 side, u32 fresh_key,
                      u32 step, LOCAL u8 *slot) {
#if STAGED_BLOCKS
    await_rows();
    if (!FRESH || fresh_key / KEYS_PER_STEP != step) return;
    u16 *row = (u16 *)cached_row(a, env, w, side, step, fresh_key % KEYS_PER_STEP, slot);
    for (u32 i = lane_index(); i < head_bytes(side) / 2; i += 32)
        row[i] = ((const u16 *)(side ? fresh->value : fresh->key))[i];
    warp_barrier();
#endif
}

// A lane has the scores of rows g and g + 8, and the sums of rows 2 t and 2 t + 1 of each octet.
typedef struct {
    uint4 queries[OCTETS][KEY_CHUNKS]; // unless they are fresh
    float scale[OCTETS], slope[OCTETS], top[OCTETS], total[OCTETS];
    float sums[OCTETS][VALUE_CHUNKS][4][4];
} State;

// Returns the power of two that was divided out to keep the row inside the halves' range.
INLINE float load_query(const AttentionArgs *a, Env env, const Work *w, u32 row, uint4 *halves) {
    GLOBAL const u8 *query = row_at(env, &a->queries, row_token(a, row), row_head(w, row), w->sequence);
    float q[KEY_CHUNKS][8], largest = 0;
    UNROLLED(c, KEY_CHUNKS) load_padded_run(FORMAT_F32, true, query, key_element(c), KEY_SIZE, 8, q[c]);
    UNROLLED(i, 8 * KEY_CHUNKS) largest = fmax(largest, fabs(q[i / 8][i % 8]));
    const float range = half_range_scale(reduce_lanes(env, MAXIMUM, 4, largest)), inverse = inverse_power_of_two(range);
    UNROLLED(c, KEY_CHUNKS) {
        u32 pairs[4];
        UNROLLED(i, 4) pairs[i] = to_halves(q[c][2 * i] * inverse, q[c][2 * i + 1] * inverse);
        halves[c] = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }
    return range;
}

INLINE u32 fresh_row(const Work *w) { return min(w->first_row + lane_index() / 4, GROUP - 1u); }

INLINE void start_rows(const AttentionArgs *a, Env env, const Work *w, LOCAL const Fresh *fresh, State *s) {
    UNROLLED(o, OCTETS) {
        const u32 row = w->first_row + 8 * o + lane_index() / 4;
        s->scale[o] = a->scale * (FRESH ? fresh->ranges[fresh_row(w)] : load_query(a, env, w, row, s->queries[o]));
        s->slope[o] = mask_slope(a, row_head(w, row));
        s->top[o] = NO_SCORE, s->total[o] = 0;
        UNROLLED(i, 16 * VALUE_CHUNKS) s->sums[o][i / 16][i / 4 % 4][i % 4] = 0;
    }
}

INLINE void score_keys(const AttentionArgs *a, Env env, const Work *w, LOCAL const Fresh *fresh, const State *s,
                       const Tile *tile, float scores[OCTETS][4]) {
    const uint4 zeros = make_uint4(0u, 0u, 0u, 0u);
    float dots[2][4] = {{0}};
    UNROLLED(c, KEY_CHUNKS) {
        const uint4 upper = !FRESH                      ? s->queries[0][c]
                            : key_element(c) < KEY_SIZE ? fresh->queries[fresh_row(w)][key_element(c) / 8]
                                                        : zeros;
        const uint4 lower = OCTETS > 1 ? s->queries[OCTETS - 1][c] : zeros;
        UNROLLED(n, 4) {
            const u32 i = n % 2, word = n / 2 * 2;
            const u32 fragment[4] = {word_of(upper, word), word_of(lower, word), word_of(upper, word + 1),
                                     word_of(lower, word + 1)};
            multiply_fragments(env, dots[i], fragment, word_of(tile->keys[i][c], word),
                               word_of(tile->keys[i][c], word + 1));
        }
    }
    UNROLLED(n, 4 * OCTETS) {
        const u32 o = n / 4, i = n % 4;
        scores[o][i] = score_of(a, dots[i / 2][2 * o + i % 2], s->scale[o], tile->mask[o][i], s->slope[o]);
    }
}

// The values are the left operand, so that eight rows fill the sums.
INLINE void weigh_values(Env env, State *s, const Tile *tile, float scores[OCTETS][4]) {
    u32 weights[OCTETS][2];
    UNROLLED(o, OCTETS) {
        const float *x = scores[o];
        const float top = fmax(s->top[o], reduce_lanes(env, MAXIMUM, 4, fmax(fmax(x[0], x[1]), fmax(x[2], x[3]))));
        const float decay = fast_exp2(s->top[o] - top);
        float p[4];
        UNROLLED(i, 4) p[i] = fast_exp2(x[i] - top);
        UNROLLED(i, 2) weights[o][i] = to_halves(p[2 * i], p[2 * i + 1]);
        s->top[o] = top, s->total[o] = fma(s->total[o], decay, (p[0] + p[1]) + (p[2] + p[3]));
        UNROLLED(e, 2) {
            const float row_decay = from_lane(env, decay, 4 * (lane_index() % 4 * 2 + e));
            UNROLLED(i, 8 * VALUE_CHUNKS) s->sums[o][i / 8][i / 2 % 4][i % 2 * 2 + e] *= row_decay;
        }
    }
    UNROLLED(n, 4 * VALUE_CHUNKS) {
        u32 fragment[4];
        UNROLLED(i, 4) {
            const u32 even = word_of(tile->values[i / 2 * 2][n / 4], n % 4),
                      odd = word_of(tile->values[i / 2 * 2 + 1][n / 4], n % 4);
            fragment[i] = pick_bytes(even, odd, i % 2 ? 0x7632 : 0x5410);
        }
        UNROLLED(o, OCTETS) multiply_fragments(env, s->sums[o][n / 4][n % 4], fragment, weights[o][0], weights[o][1]);
    }
}

// To the result, or with SHARED_ROWS to the warp's partial results.
INLINE void store_rows(const AttentionArgs *a, Env env, const Work *w, const State *s, LOCAL float *partials) {
    UNROLLED(o, OCTETS) {
        const float total = reduce_lanes(env, SUM, 4, s->total[o]);
        UNROLLED(e, 2) {
            const u32 within = lane_index() % 4 * 2 + e, row = 8 * o + within;
            Partial p = {make_float4(0.0f, 0.0f, 0.0f, 0.0f), from_lane(env, s->top[o], 4 * within),
                         from_lane(env, total, 4 * within)};
            if (!row_exists(a, w->first_row + row)) continue;
            LOCAL float4 *partial = (LOCAL float4 *)(partials + row * PARTIAL_FLOATS);
            if (SHARED_ROWS && lane_index() < 4) partial[VALUE_SIZE / 4] = make_float4(p.top, p.total, 0.0f, 0.0f);
            UNROLLED(n, 2 * VALUE_CHUNKS) {
                const u32 element = value_element(n / 2) + n % 2 * 4;
                const float *first = s->sums[o][n / 2][n % 2 * 2], *second = s->sums[o][n / 2][n % 2 * 2 + 1];
                p.sums = make_float4(first[e], first[e + 2], second[e], second[e + 2]);
                if (element >= VALUE_SIZE) continue;
                if (SHARED_ROWS) partial[element / 4] = p.sums;
                else store_result(a, env, w, w->first_row + row, element, p);
            }
        }
    }
}

INLINE void run(const AttentionArgs *a, Env env) {
    const u32 warp = warp_index(env);
    const Work w = find_work(a, warp);
    const bool idle = group_index() >= a->groups || !row_exists(a, w.first_row);
    LOCAL Fresh *fresh = (LOCAL Fresh *)env.shared;
    LOCAL u8 *rest = env.shared + (FRESH ? sizeof(Fresh) : 0); // the warps' slots, and then their partial results
    LOCAL u8 *slot = rest + warp * SLOT_BYTES;
#if BULK_COPY
    if (group_index() >= a->groups && thread_index() == 0)
        fetch_slowly(a->lookahead.at, a->lookahead.bytes, group_index() - a->groups, group_count() - a->groups);
#endif
    Steps steps = {SHARED_ROWS ? warp * a->splits + w.split : 0, SHARED_ROWS ? a->splits * WARPS : 1, 0};
    if ((!FRESH && !EARLY_MASK) || idle) await_predecessor(env);
    if (idle) return;
    if (FRESH || EARLY_CACHES || (EARLY_MASK && MASKED)) forget_cached(at(env, a->keys.at));

    steps.visible = visible_steps(a, env, &w, &steps);
    u32 step = next_step(a, env, &w, &steps), fresh_keys[2] = {0, 0};
    const bool waits_first = EARLY_MASK && !EARLY_CACHES;
    if (waits_first) {
        prefetch_step(a, env, &w, step);
        if (PREFETCHES) prefetch_step(a, env, &w, likely_after(&steps, step));
        await_predecessor(env);
    }
    Tile tile;
    UNROLLED(side, 2) request_rows(a, env, &w, side, step, slot);
    if (!STAGED_BLOCKS && step != NO_STEP)
        load_keys(a, env, &w, step, slot, &tile), load_values(a, env, &w, step, slot, &tile);
    if (PREFETCHES && !waits_first) prefetch_step(a, env, &w, likely_after(&steps, step));
    if (EARLY_CACHES) await_predecessor(env);
    if (FRESH) {
        const i64 rows[2] = {result_row(env, &a->fresh, 1, 0), result_row(env, &a->fresh, 2, 0)};
        fresh_keys[0] = (u32)(rows[0] - a->first_key_row), fresh_keys[1] = (u32)(rows[1] - a->first_value_row);
        find_turns(env, &a->fresh.rotation, 0, fresh->turns);
        group_barrier();
        await_predecessor(env);
        prepare_fresh(a, env, &w, warp, rows, fresh);
    }

    // Each side of the next step is asked for as soon as this step's has been used.
    State state;
    start_rows(a, env, &w, fresh, &state);
    while (step != NO_STEP) {
        float scores[OCTETS][4];
        take_rows(a, env, &w, fresh, 0, fresh_keys[0], step, slot);
        if (STAGED_BLOCKS) load_keys(a, env, &w, step, slot, &tile);
        else if (FRESH) patch_tile(fresh, fresh_keys, step, &tile);
        score_keys(a, env, &w, fresh, &state, &tile, scores);
        const u32 next = next_step(a, env, &w, &steps);
        request_rows(a, env, &w, 0, next, slot);
        if (!STAGED_BLOCKS && next != NO_STEP) load_keys(a, env, &w, next, slot, &tile);
        if (PREFETCHES) prefetch_step(a, env, &w, likely_after(&steps, next));

        take_rows(a, env, &w, fresh, 1, fresh_keys[1], step, slot);
        if (STAGED_BLOCKS) load_values(a, env, &w, step, slot, &tile);
        weigh_values(env, &state, &tile, scores);
        request_rows(a, env, &w, 1, step = next, slot);
        if (!STAGED_BLOCKS && step != NO_STEP) load_values(a, env, &w, step, slot, &tile);
    }
    if (STAGED_BLOCKS) group_barrier();
    store_rows(a, env, &w, &state, (LOCAL float *)rest + warp * ROWS * PARTIAL_FLOATS);
    if (SHARED_ROWS) merge_rows(a, env, &w, (LOCAL float *)rest);
}

KERNEL(AttentionArgs, run)
