// Scores keys for sparse attention: the weighted sum over heads of max(query . key, 0), plus a mask.
// A work-group takes one token and KEYS keys, and goes through the heads in tiles.
#include "args/indexer.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

#define RUNS (DEPTH / 4)
#define PITCH INDEXER_PITCH(DEPTH)
#define KEYS (32u * LANE_KEYS)

typedef struct {
    GLOBAL const u8 *first;
    u64 stride;
    u32 count;
} Vectors;

// Zeros stand for what lies beyond the last vector or the last value.
INLINE void load_tile(u32 format, Vectors from, u32 depth, u32 size, u32 rows, float (*v)[4]) {
    UNROLLED(n, rows * RUNS / THREADS) {
        const u32 row = (n * THREADS + thread_index()) / RUNS, run = thread_index() % RUNS;
        load_padded_run(format, ALIGNED, from.first + row * from.stride, depth + 4 * run, row < from.count ? size : 0,
                        4, v[n]);
    }
}

INLINE void multiply_tiles(LOCAL const float4 *queries, LOCAL const float4 *keys, float *dots) {
    UNROLLED(run, RUNS) {
        float4 k[LANE_KEYS];
        UNROLLED(j, LANE_KEYS) k[j] = keys[(32 * j + lane_index()) * PITCH + run];
        UNROLLED(h, WARP_HEADS) {
            const float4 q = queries[(thread_index() / 32 * WARP_HEADS + h) * PITCH + run];
            UNROLLED(j, LANE_KEYS) {
                UNROLLED(i, 4)
                    dots[LANE_KEYS * h + j] = fma(float_of(q, i), float_of(k[j], i), dots[LANE_KEYS * h + j]);
            }
        }
    }
}

// Adds what this warp's heads of one tile give to this lane's keys.
INLINE void score_heads(const IndexerArgs *a, Env env, Vectors queries, Vectors keys, GLOBAL const u8 *weights,
                        float *scores) {
    LOCAL float4 *key_tile = (LOCAL float4 *)env.shared, *query_tile = key_tile + KEYS * PITCH;
    float dots[WARP_HEADS * LANE_KEYS] = {0};
    const u32 own_head = thread_index() / 32 * WARP_HEADS + lane_index() % WARP_HEADS;
    const float own_weight = own_head < queries.count ? load_value(FORMAT_F32, weights, own_head) : 0;
    for (u32 depth = 0; depth < a->size; depth += DEPTH) {
        float v[(KEYS + INDEXER_HEADS) * RUNS / THREADS][4];
        load_tile(KEY_FORMAT, keys, depth, a->size, KEYS, v);
        load_tile(FORMAT_F32, queries, depth, a->size, INDEXER_HEADS, v + KEYS * RUNS / THREADS);
        UNROLLED(n, (KEYS + INDEXER_HEADS) * RUNS / THREADS)
            key_tile[(n * THREADS + thread_index()) / RUNS * PITCH + thread_index() % RUNS] =
                make_float4(v[n][0], v[n][1], v[n][2], v[n][3]);
        group_barrier();
        multiply_tiles(query_tile, key_tile, dots);
        group_barrier();
    }
    UNROLLED(h, WARP_HEADS) {
        const float weight = from_lane(env, own_weight, h);
        UNROLLED(j, LANE_KEYS) scores[j] = fma(fmax(dots[LANE_KEYS * h + j], 0.0f), weight, scores[j]);
    }
}

INLINE void run(const IndexerArgs *a, Env env) {
    const u32 tiles = divide_up(a->key_count, KEYS), tile = group_index() / a->tokens;
    const u32 token = group_index() % a->tokens, first = tile % tiles * KEYS, sequence = tile / tiles;
    const Vectors keys = {row_at(env, &a->keys, 0, first, sequence), a->keys.stride[2],
                          min(a->key_count - first, KEYS)};
    const bool has_key = thread_index() < keys.count;
    LOCAL float *partial = (LOCAL float *)env.shared;
    await_predecessor(env);

    // A causal mask hides half of a prompt's tiles altogether.
    GLOBAL const u8 *mask_row = row_at(env, &a->mask, token, 0, sequence % a->masks);
    const float mask = has_key ? load_value(FORMAT_F16, mask_row, first + thread_index()) : -INFINITY;
    const bool hidden = LANE_KEYS > 1 && reduce_group(env, SUM, partial, mask == -INFINITY ? 0.0f : 1.0f) == 0;
    const u32 heads = hidden ? 0 : a->heads;
    group_barrier();

    float scores[LANE_KEYS] = {0};
    for (u32 head = 0; head < heads; head += INDEXER_HEADS) {
        const Vectors queries = {row_at(env, &a->queries, head, token, sequence), a->queries.stride[1], heads - head};
        score_heads(a, env, queries, keys, element_at(env, &a->weights, make_place(head, token, 0, sequence)), scores);
    }
    UNROLLED(j, LANE_KEYS) partial[thread_index() / 32 * KEYS + 32 * j + lane_index()] = scores[j];
    group_barrier();
    if (!has_key) return;
    float score = 0;
    UNROLLED(warp, WARPS) score += partial[warp * KEYS + thread_index()];
    store_dense(FORMAT_F32, element_at(env, &a->result, make_place(first + thread_index(), token, 0, sequence)),
                score + mask);
}

KERNEL(IndexerArgs, run)
