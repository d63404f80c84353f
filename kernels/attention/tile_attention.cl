// Attention with a tile multiply. A row is one query; the queries that share a key head are consecutive rows, so each
// key is read once for all of them. A warp holds OCTETS times eight rows and takes 16 keys in a step, straight from the
// cache into fragments. Steps that the mask hides from all its rows are skipped.
//
// With many rows, each warp has its own. With few (SHARED_ROWS), a work-group's warps have the same rows and take steps
// in turn, and so may several work-groups (SPLIT). A FRESH launch has one token, whose heads it prepares itself.
#include "attention/head.h"
#include "attention/softmax.h"

#define ROWS (8 * OCTETS)
#define KEY_CHUNKS ((KEY_SIZE + 31) / 32)
#define VALUE_CHUNKS ((VALUE_SIZE + 63) / 64)
#define PARTIAL_FLOATS (VALUE_SIZE + PARTIAL_TAIL)
#define NO_STEP 0xffffffffu

typedef struct {
    u32 sequence, key_head, first_row, split, tile;
} Work;

INLINE Work find_work(const AttentionArgs *a, u32 warp) {
    Work w;
    w.tile = SPLIT ? group_index() / a->splits : group_index();
    w.split = SPLIT ? group_index() % a->splits : 0;
    w.key_head = w.tile % a->key_heads;
    w.sequence = w.tile / a->key_heads / a->row_tiles;
    const u32 row_tile =
        a->row_tiles - 1 - w.tile / a->key_heads % a->row_tiles; // under a causal mask the last take longest
    w.first_row = (SHARED_ROWS ? row_tile : row_tile * WARPS + warp) * ROWS;
    return w;
}

INLINE bool row_exists(const AttentionArgs *a, u32 row) { return row < a->tokens * GROUP; }
INLINE u32 row_token(const AttentionArgs *a, u32 row) { return min(row / GROUP, a->tokens - 1); }
INLINE u32 row_head(const Work *w, u32 row) { return w->key_head * GROUP + row % GROUP; }

// The warp's steps that have a visible key. Each lane looks at one of the next 32.
typedef struct {
    u32 first, stride, visible;
} Steps;

INLINE u32 visible_steps(const AttentionArgs *a, Env env, const Work *w, const Steps *steps) {
    const u32 key = (steps->first + lane_index() * steps->stride) * KEYS_PER_STEP;
    u32 differences = !SKIPS;
    if (SKIPS && key < a->key_count) {
        _Pragma("unroll 4") for (u32 token = row_token(a, w->first_row); token <= row_token(a, w->first_row + ROWS - 1);
                                 token++) {
            GLOBAL const uint4 *mask = (GLOBAL const uint4 *)(mask_row(a, env, token, 0, w->sequence) + 2 * key);
            UNROLLED(i, 8) differences |= word_of(mask[i / 4], i % 4) ^ 0xfc00fc00u;
        }
    }
    return lanes_where(env, key < a->key_count && differences);
}

INLINE u32 next_step(const AttentionArgs *a, Env env, const Work *w, Steps *steps) {
    while (!steps->visible) {
        steps->first += 32 * steps->stride;
        if (steps->first * KEYS_PER_STEP >= a->key_count) return NO_STEP;
        steps->visible = visible_steps(a, env, w, steps);
    }
    const u32 lowest = steps->visible & (0 - steps->visible);
    steps->visible ^= lowest;
    return steps->first + (31 - clz(lowest)) * steps->stride;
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
INLINE void load_keys(const AttentionArgs *a, Env env, const Work *w, u32 step, Tile *tile) {
    UNROLLED(i, 2) {
        GLOBAL const u8 *row =
            row_at(env, &a->keys, min(scored_key(step, i), a->key_count - 1), w->key_head, w->sequence);
        UNROLLED(c, KEY_CHUNKS) tile->keys[i][c] = load_halves(KEY_FORMAT, row, min(key_element(c), KEY_SIZE - 8u));
    }
    UNROLLED(o, OCTETS) {
        const u32 row = w->first_row + 8 * o + lane_index() / 4;
        GLOBAL const u8 *mask = mask_row(a, env, row_token(a, row), SKIPS ? 0 : row_head(w, row), w->sequence);
        UNROLLED(i, 2) {
            if (SKIPS) {
                const u32 pair = load_u32(mask + 2 * weighed_key(step, 2 * i));
                tile->mask[o][2 * i] = low_half(pair), tile->mask[o][2 * i + 1] = high_half(pair);
            } else {
                UNROLLED(e, 2) tile->mask[o][2 * i + e] = mask_value(a, mask, weighed_key(step, 2 * i + e));
            }
        }
    }
}

INLINE void load_values(const AttentionArgs *a, Env env, const Work *w, u32 step, Tile *tile) {
    UNROLLED(i, 4) {
        GLOBAL const u8 *row =
            row_at(env, &a->values, min(weighed_key(step, i), a->key_count - 1), w->key_head, w->sequence);
        UNROLLED(c, VALUE_CHUNKS)
            tile->values[i][c] = load_halves(VALUE_FORMAT, row, min(value_element(c), VALUE_SIZE - 8u));
    }
}

// What a FRESH launch keeps in shared memory, ahead of the partial results.
typedef struct {
    float queries[GROUP][KEY_CHUNKS * 32 + 4];
    uint4 key[KEY_CHUNKS * 4], value[VALUE_CHUNKS * 8];
    float2 turns[KEY_CHUNKS * 16];
} Fresh;

// The last two warps take the key and the value, and the others the queries. Every split has its own copy; the first
// one also writes the cache.
INLINE void prepare_fresh(const AttentionArgs *a, Env env, const Work *w, u32 warp, const i64 *rows,
                          LOCAL Fresh *fresh) {
    for (u32 first = 2 * warp; first < GROUP && warp < WARPS - 2; first += 2 * (WARPS - 2)) {
        const u32 row = first + lane_index() / HEAD_LANES;
        const Head head =
            prepare_head(env, &a->fresh, 0, make_place(0, row_head(w, row), 0, 0), row < GROUP, fresh->turns);
        UNROLLED(i, 2 * HEAD_PAIRS) {
            if (head.element[i] < KEY_SIZE) fresh->queries[row][head.element[i]] = head.v[i];
        }
    }
    UNROLLED(side, 2) {
        if (warp != WARPS - 2 + side) continue;
        const Place place = make_place(0, w->key_head, 0, 0);
        const Head head = prepare_head(env, &a->fresh, 1 + side, place, lane_index() < HEAD_LANES, fresh->turns);
        LOCAL u16 *halves = (LOCAL u16 *)(side ? fresh->value : fresh->key);
        UNROLLED(i, 2 * HEAD_PAIRS) {
            if (head.element[i] < (side ? VALUE_SIZE : KEY_SIZE))
                halves[head.element[i]] = (u16)to_halves(head.v[i], 0);
        }
        if (w->split == 0 && w->first_row == 0) store_head(env, &a->fresh, 1 + side, place, rows[side], &head);
    }
    group_barrier();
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

// A lane has the scores of rows g and g + 8, and the sums of rows 2 t and 2 t + 1 of each octet.
typedef struct {
    u32 queries[OCTETS][KEY_CHUNKS][4];
    float scale[OCTETS], slope[OCTETS], top[OCTETS], total[OCTETS];
    float sums[OCTETS][VALUE_CHUNKS][4][4];
} State;

// A power of two for each row keeps the queries inside the halves' range.
INLINE void start_rows(const AttentionArgs *a, Env env, const Work *w, LOCAL const Fresh *fresh, State *s) {
    UNROLLED(o, OCTETS) {
        const u32 row = w->first_row + 8 * o + lane_index() / 4;
        GLOBAL const u8 *query = row_at(env, &a->queries, row_token(a, row), row_head(w, row), w->sequence);
        float q[KEY_CHUNKS][8], largest = 0;
        UNROLLED(c, KEY_CHUNKS) {
            if (!FRESH) load_padded_run(FORMAT_F32, true, query, key_element(c), KEY_SIZE, 8, q[c]);
            UNROLLED(i, FRESH ? 8 : 0) {
                const float4 four = ((LOCAL const float4 *)fresh->queries[row % GROUP])[key_element(c) / 4 + i / 4];
                q[c][i] = key_element(c) < KEY_SIZE ? float_of(four, i % 4) : 0;
            }
            UNROLLED(i, 8) largest = fmax(largest, fabs(q[c][i]));
        }
        const float range = half_range_scale(reduce_lanes(env, MAXIMUM, 4, largest)),
                    inverse = inverse_power_of_two(range);
        UNROLLED(i, 4 * KEY_CHUNKS)
            s->queries[o][i / 4][i % 4] = to_halves(q[i / 4][i % 4 * 2] * inverse, q[i / 4][i % 4 * 2 + 1] * inverse);
        s->scale[o] = a->scale * range, s->slope[o] = mask_slope(a, row_head(w, row));
        s->top[o] = NO_SCORE, s->total[o] = 0;
        UNROLLED(i, 16 * VALUE_CHUNKS) s->sums[o][i / 16][i / 4 % 4][i % 4] = 0;
    }
}

INLINE void score_keys(const AttentionArgs *a, Env env, const State *s, const Tile *tile, float scores[OCTETS][4]) {
    float dots[2][4] = {{0}};
    UNROLLED(n, 2 * KEY_CHUNKS) {
        const u32 *upper = s->queries[0][n / 2] + n % 2 * 2, *lower = s->queries[OCTETS - 1][n / 2] + n % 2 * 2;
        const u32 fragment[4] = {upper[0], OCTETS > 1 ? lower[0] : 0, upper[1], OCTETS > 1 ? lower[1] : 0};
        UNROLLED(i, 2) {
            multiply_fragments(env, dots[i], fragment, word_of(tile->keys[i][n / 2], n % 2 * 2),
                               word_of(tile->keys[i][n / 2], n % 2 * 2 + 1));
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

// Four elements of one row, over some of the keys.
typedef struct {
    float4 sums;
    float top, total;
} Partial;

INLINE float4 scaled(float4 v, float factor) {
    return make_float4(v.x * factor, v.y * factor, v.z * factor, v.w * factor);
}

INLINE Partial merge(Partial p, float4 sums, float4 tail) {
    const float top = fmax(p.top, tail.x), old = fast_exp2(p.top - top), added = fast_exp2(tail.x - top);
    const float4 kept = scaled(p.sums, old);
    const Partial both = {make_float4(fma(sums.x, added, kept.x), fma(sums.y, added, kept.y),
                                      fma(sums.z, added, kept.z), fma(sums.w, added, kept.w)),
                          top, fma(tail.y, added, p.total * old)};
    return both;
}

INLINE void store_result(const AttentionArgs *a, Env env, const Work *w, u32 row, u32 element, Partial p) {
    GLOBAL float4 *result = (GLOBAL float4 *)row_at(env, &a->result, row_head(w, row), row / GROUP, w->sequence);
    result[element / 4] = scaled(p.sums, result_factor(a, env, row_head(w, row), p.top, p.total));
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

// The work-group that finishes last merges the splits, in their own order, and leaves the counter at zero.
INLINE bool finished_last(const AttentionArgs *a, Env env, const Work *w, LOCAL u32 *verdict) {
    group_barrier();
    if (thread_index() == 0) {
        GLOBAL u32 *counter = (GLOBAL u32 *)at(env, a->counters) + w->tile;
        device_fence();
        *verdict = atomic_inc(counter) == a->splits - 1;
        if (*verdict) *counter = 0;
        device_fence();
    }
    group_barrier();
    return *verdict;
}

INLINE void merge_rows(const AttentionArgs *a, Env env, const Work *w, LOCAL float *partials) {
    const u32 quads = VALUE_SIZE / 4, pitch = PARTIAL_FLOATS / 4,
              count = min((u32)ROWS, a->tokens * GROUP - w->first_row) * quads;
    GLOBAL float4 *splits = (GLOBAL float4 *)at(env, a->partials) + (u64)w->tile * a->splits * ROWS * pitch;
    const Partial nothing = {make_float4(0.0f, 0.0f, 0.0f, 0.0f), NO_SCORE, 0};
    group_barrier();
    for (u32 i = thread_index(); i < count; i += THREADS) {
        Partial p = nothing;
        UNROLLED(warp, WARPS) {
            LOCAL const float4 *row = (LOCAL const float4 *)partials + (warp * ROWS + i / quads) * pitch;
            p = merge(p, row[i % quads], row[quads]);
        }
        GLOBAL float4 *row = splits + (w->split * ROWS + i / quads) * pitch;
        if (!SPLIT) store_result(a, env, w, w->first_row + i / quads, i % quads * 4, p);
        if (SPLIT) row[i % quads] = p.sums;
        if (SPLIT && i % quads == 0) row[quads] = make_float4(p.top, p.total, 0.0f, 0.0f);
    }
    if (!SPLIT || !finished_last(a, env, w, (LOCAL u32 *)partials)) return;
    for (u32 i = thread_index(); i < count; i += THREADS) {
        Partial p = nothing;
        _Pragma("unroll 8") for (u32 split = 0; split < a->splits; split++) {
            GLOBAL const float4 *row = splits + (split * ROWS + i / quads) * pitch;
            p = merge(p, row[i % quads], row[quads]);
        }
        store_result(a, env, w, w->first_row + i / quads, i % quads * 4, p);
    }
}

INLINE void run(const AttentionArgs *a, Env env) {
    const u32 warp = warp_index(env);
    const Work w = find_work(a, warp);
    const bool idle = group_index() >= a->groups || !row_exists(a, w.first_row);
    LOCAL Fresh *fresh = (LOCAL Fresh *)env.shared;
    LOCAL float *partials = (LOCAL float *)(env.shared + (FRESH ? sizeof(Fresh) : 0));
    if (!FRESH || idle) await_predecessor(env);
    if (idle) return;

    Steps steps = {SHARED_ROWS ? w.split * WARPS + warp : 0, SHARED_ROWS ? a->splits * WARPS : 1, 0};
    steps.visible = visible_steps(a, env, &w, &steps);
    u32 step = next_step(a, env, &w, &steps), fresh_keys[2];
    Tile tile;
    if (step != NO_STEP) load_keys(a, env, &w, step, &tile), load_values(a, env, &w, step, &tile);
    if (FRESH) {
        const i64 rows[2] = {result_row(env, &a->fresh, 1, 0), result_row(env, &a->fresh, 2, 0)};
        fresh_keys[0] = (u32)(rows[0] - a->first_key_row), fresh_keys[1] = (u32)(rows[1] - a->first_value_row);
        find_turns(env, &a->fresh.rotation, 0, fresh->turns);
        group_barrier();
        await_predecessor(env);
        prepare_fresh(a, env, &w, warp, rows, fresh);
    }

    State state;
    start_rows(a, env, &w, fresh, &state);
    while (step != NO_STEP) {
        float scores[OCTETS][4];
        if (FRESH) patch_tile(fresh, fresh_keys, step, &tile);
        score_keys(a, env, &state, &tile, scores);
        step = next_step(a, env, &w, &steps);
        if (step != NO_STEP) load_keys(a, env, &w, step, &tile);
        weigh_values(env, &state, &tile, scores);
        if (step != NO_STEP) load_values(a, env, &w, step, &tile);
    }
    store_rows(a, env, &w, &state, partials + warp * ROWS * PARTIAL_FLOATS);
    if (SHARED_ROWS) merge_rows(a, env, &w, partials);
}

KERNEL(AttentionArgs, run)
