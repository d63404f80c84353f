// Scores keys for sparse attention: the weighted sum over heads of max(query . key, 0), plus a mask.
// A work-group takes one token and INDEXER_KEYS keys, and goes through the heads in tiles.
#include "args/indexer.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

#define RUNS (INDEXER_DEPTH / 4)

typedef struct {
    GLOBAL const u8 *first;
    u64 stride;
    u32 count;
} Vectors;

// Zeros stand for what lies beyond the last vector or the last value.
INLINE void stage(u32 format, bool aligned, Vectors from, u32 depth, u32 size, u32 rows, LOCAL float4 *tile) {
    UNROLLED(n, rows * RUNS / THREADS) {
        const u32 row = (n * THREADS + thread_index()) / RUNS, run = thread_index() % RUNS;
        float v[4];
        load_padded_run(format, aligned, from.first + row * from.stride, depth + 4 * run, row < from.count ? size : 0,
                        4, v);
        tile[row * INDEXER_PITCH + run] = make_float4(v[0], v[1], v[2], v[3]);
    }
}

INLINE void multiply_tiles(LOCAL const float4 *queries, LOCAL const float4 *keys, float *dots) {
    UNROLLED(run, RUNS) {
        float4 k[4];
        UNROLLED(j, 4) k[j] = keys[(32 * j + lane_index()) * INDEXER_PITCH + run];
        UNROLLED(h, 4) {
            const float4 q = queries[(thread_index() / 32 * 4 + h) * INDEXER_PITCH + run];
            UNROLLED(j, 4) {
                UNROLLED(i, 4) dots[4 * h + j] = fma(float_of(q, i), float_of(k[j], i), dots[4 * h + j]);
            }
        }
    }
}

// Adds what this warp's heads of one tile give to this lane's keys.
INLINE void score_heads(const IndexerArgs *a, Env env, Vectors queries, Vectors keys, GLOBAL const u8 *weights,
                        float *scores) {
    LOCAL float4 *key_tile = (LOCAL float4 *)env.shared, *query_tile = key_tile + INDEXER_KEYS * INDEXER_PITCH;
    float dots[16];
    UNROLLED(i, 16) dots[i] = 0;
    for (u32 depth = 0; depth < a->size; depth += INDEXER_DEPTH) {
        stage(KEY_FORMAT, ALIGNED, keys, depth, a->size, INDEXER_KEYS, key_tile);
        stage(FORMAT_F32, ALIGNED, queries, depth, a->size, INDEXER_HEADS, query_tile);
        group_barrier();
        multiply_tiles(query_tile, key_tile, dots);
        group_barrier();
    }
    UNROLLED(h, 4) {
        const u32 head = thread_index() / 32 * 4 + h;
        const float weight = head < queries.count ? load_value(FORMAT_F32, weights, head) : 0;
        UNROLLED(j, 4) scores[j] = fma(fmax(dots[4 * h + j], 0.0f), weight, scores[j]);
    }
}

INLINE void run(const IndexerArgs *a, Env env) {
    const u32 tiles = divide_up(a->key_count, INDEXER_KEYS), tile = group_index() / a->tokens;
    const u32 token = group_index() % a->tokens, first = tile % tiles * INDEXER_KEYS, sequence = tile / tiles;
    const Vectors keys = {row_at(env, &a->keys, 0, first, sequence), a->keys.stride[2],
                          min(a->key_count - first, INDEXER_KEYS)};
    const bool has_key = thread_index() < keys.count;
    LOCAL float *partial = (LOCAL float *)env.shared;
    await_predecessor(env);

    // A causal mask hides half of a prompt's tiles altogether.
    GLOBAL const u8 *mask_row = row_at(env, &a->mask, token, 0, sequence % a->masks);
    const float mask = has_key ? load_value(FORMAT_F16, mask_row, first + thread_index()) : -INFINITY;
    const u32 heads = reduce_group(env, SUM, partial, mask == -INFINITY ? 0.0f : 1.0f) > 0 ? a->heads : 0;
    group_barrier();

    float scores[4] = {0, 0, 0, 0};
    for (u32 head = 0; head < heads; head += INDEXER_HEADS) {
        const Vectors queries = {row_at(env, &a->queries, head, token, sequence), a->queries.stride[1], heads - head};
        score_heads(a, env, queries, keys, element_at(env, &a->weights, make_place(head, token, 0, sequence)), scores);
    }
    UNROLLED(j, 4) partial[thread_index() / 32 * INDEXER_KEYS + 32 * j + lane_index()] = scores[j];
    group_barrier();
    if (!has_key) return;
    float score = 0;
    UNROLLED(warp, WARPS) score += partial[warp * INDEXER_KEYS + thread_index()];
    store_dense(FORMAT_F32, element_at(env, &a->result, make_place(first + thread_index(), token, 0, sequence)),
                score + mask);
}

KERNEL(IndexerArgs, run)
