// Attention for many queries, on a row multiply. A work-group takes ATTENTION_ROWS queries of the heads that share a
// key head, and goes through the keys a panel at a time. A thread has one query, so its softmax needs no other thread,
// and one slice of the result. The threads of a query's other slices repeat its scores.
#include "attention/softmax.h"
#include "prelude/row_multiply.h"

#define KEY_PANELS ((KEY_SIZE + PANEL - 1) / PANEL)
#define SLICES (THREADS / ATTENTION_ROWS)

typedef struct {
    LOCAL uint4 *queries; // [run of eight halves][row]
    LOCAL u8 *keys, *values;
    LOCAL u32 *last_seen; // the last even and the last odd step, counted from 1, in which a row sees a key
} Shared;

// Returns the power of two that was divided out to keep the query inside the halves' range.
INLINE float stage_query(GLOBAL const u8 *query, LOCAL uint4 *queries) {
    float q[8], largest = 0;
    ROLLED(run, KEY_SIZE / 8) {
        load_run(FORMAT_F32, query, 8 * run, 8, q);
        UNROLLED(i, 8) largest = fmax(largest, fabs(q[i]));
    }
    const float range = half_range_scale(largest), inverse = inverse_power_of_two(range);
    for (u32 run = thread_index() / ATTENTION_ROWS; run < 2 * KEY_PANELS; run += SLICES) {
        u32 pairs[4];
        load_padded_run(FORMAT_F32, true, query, 8 * run, KEY_SIZE, 8, q);
        UNROLLED(i, 4) pairs[i] = to_halves(q[2 * i] * inverse, q[2 * i + 1] * inverse);
        queries[run * ATTENTION_ROWS + thread_index() % ATTENTION_ROWS] =
            make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }
    return range;
}

// A column of the keys' panels is a key, and one of the values' panels is an element. Past the end, the last key
// stands in.
INLINE void stage_step(const AttentionArgs *a, Env env, Shared s, u32 first, u32 key_head, u32 sequence) {
    const u32 own = thread_index() % PANEL, key = min(first + own, a->key_count - 1);
    for (u32 run = thread_index() / PANEL; run < 2 * KEY_PANELS; run += THREADS / PANEL) {
        uint4 halves = make_uint4(0u, 0u, 0u, 0u);
        if (8 * run < KEY_SIZE)
            halves = load_halves(KEY_FORMAT, row_at(env, &a->keys, key, key_head, sequence), 8 * run);
        store_panel_run(panel_at(s.keys, run / 2), own, run % 2, halves);
    }
    for (u32 run = thread_index() / PANEL; run < SLICES * VALUE_SLICE / 8; run += THREADS / PANEL) {
        const uint4 halves =
            load_halves(VALUE_FORMAT, row_at(env, &a->values, key, key_head, sequence), min(8 * run, VALUE_SIZE - 8u));
        UNROLLED(i, 8)
            store_panel_value(panel_at(s.values, run / 2), run % 2 * 8 + i, own, word_of(halves, i / 2) >> i % 2 * 16);
    }
}

INLINE void load_mask(const AttentionArgs *a, GLOBAL const u8 *row, u32 first, float *mask) {
    if (MASK_ALIGNED) load_run(FORMAT_F16, row, first, 8, mask);
    else
        UNROLLED(i, 8) mask[i] = mask_value(a, row, first + i);
}

// By the whole work-group, which also learns that all have finished with the panels.
INLINE bool any_row_sees(const AttentionArgs *a, Shared s, GLOBAL const u8 *mask_of_row, u32 step) {
    bool sees = false;
    UNROLLED(run, 2) {
        float mask[8];
        load_mask(a, mask_of_row, step * PANEL + 8 * run, mask);
        UNROLLED(i, 8) sees |= mask[i] != -INFINITY;
    }
    if (sees) s.last_seen[step % 2] = step + 1;
    group_barrier();
    return s.last_seen[step % 2] == step + 1;
}

INLINE void multiply_keys(Shared s, float *dots) {
    UNROLLED(i, PANEL) dots[i] = 0;
    ROLLED(p, KEY_PANELS) {
        LOCAL const uint4 *runs = s.queries + 2 * p * ATTENTION_ROWS + thread_index() % ATTENTION_ROWS;
        u32 query[8];
        UNROLLED(i, 8) query[i] = word_of(runs[i / 4 * ATTENTION_ROWS], i % 4);
        multiply_row(dots, query, panel_at(s.keys, p));
    }
    order_sums(dots);
}

INLINE void run(const AttentionArgs *a, Env env) {
    const u32 key_head = group_index() % a->key_heads, tile = group_index() / a->key_heads,
              sequence = tile / a->row_tiles, group = a->heads / a->key_heads, slice = thread_index() / ATTENTION_ROWS;
    const u32 row = tile % a->row_tiles * ATTENTION_ROWS + thread_index() % ATTENTION_ROWS,
              token = min(row / group, a->tokens - 1), head = key_head * group + row % group;
    Shared s;
    s.queries = (LOCAL uint4 *)env.shared;
    s.keys = (LOCAL u8 *)(s.queries + 2 * KEY_PANELS * ATTENTION_ROWS), s.values = panel_at(s.keys, KEY_PANELS);
    s.last_seen = (LOCAL u32 *)panel_at(s.values, SLICES * VALUE_SLICE / PANEL);
    GLOBAL const u8 *mask_of_row = mask_row(a, env, token, head, sequence);
    await_predecessor(env);
    const float scale = a->scale * stage_query(row_at(env, &a->queries, token, head, sequence), s.queries),
                slope = mask_slope(a, head);
    if (thread_index() < 2) s.last_seen[thread_index()] = 0;
    group_barrier();

    float top = NO_SCORE, total = 0, sums[VALUE_SLICE] = {0};
    ROLLED(step, divide_up(a->key_count, PANEL)) {
        if (!any_row_sees(a, s, mask_of_row, step)) continue;
        stage_step(a, env, s, step * PANEL, key_head, sequence);
        group_barrier();
        float scores[PANEL], mask[8], raised = top;
        multiply_keys(s, scores);
        UNROLLED(i, PANEL) {
            if (i % 8 == 0) load_mask(a, mask_of_row, step * PANEL + i, mask);
            scores[i] = score_of(a, scores[i], scale, mask[i % 8], slope), raised = fmax(raised, scores[i]);
        }
        const float decay = fast_exp2(top - raised);
        top = raised, total *= decay;
        u32 weights[8];
        UNROLLED(i, 8) {
            const float even = fast_exp2(scores[2 * i] - top), odd = fast_exp2(scores[2 * i + 1] - top);
            weights[i] = to_halves(even, odd), total += even + odd;
        }
        scale_sums(sums, VALUE_SLICE, decay);
        UNROLLED(p, VALUE_SLICE / PANEL)
            multiply_row(sums + PANEL * p, weights, panel_at(s.values, slice * VALUE_SLICE / PANEL + p));
    }

    UNROLLED(p, VALUE_SLICE / PANEL) order_sums(sums + PANEL * p);
    const float factor = result_factor(a, env, head, top, total);
    GLOBAL float4 *result = (GLOBAL float4 *)row_at(env, &a->result, head, token, sequence) + slice * VALUE_SLICE / 4;
    UNROLLED(i, VALUE_SLICE / 4) {
        const float *v = sums + 4 * i;
        if (row < a->tokens * group && slice * VALUE_SLICE + 4 * i < VALUE_SIZE)
            result[i] = make_float4(v[0] * factor, v[1] * factor, v[2] * factor, v[3] * factor);
    }
}

KERNEL(AttentionArgs, run)
