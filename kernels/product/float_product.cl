// Dense products with many columns, in F32 and with no tile multiply.
// A work-group takes two bands times WIDTH columns, for one split of the length. It stages a chunk of each of these
// lines in shared memory while the next chunk loads. Its warps divide the chunk, and each lane keeps sums for four rows
// times four columns.
#include "product/results.h"

#define ROWS (2 * BAND_ROWS)
#define PITCH (FLOAT_CHUNK / 4 + 1) // in float4; odd, which spreads the banks
#define LOADS ((ROWS + WIDTH) * FLOAT_CHUNK / 4 / THREADS)

INLINE void load_chunk(const ProductArgs *a, Band band, GLOBAL const u8 *records, u32 chunk, float v[LOADS][4]) {
    UNROLLED(n, LOADS) {
        const u32 line = n * WARPS + thread_index() / 32, first = chunk * FLOAT_CHUNK + 4 * lane_index();
        if (n * WARPS < ROWS)
            load_padded_run(FORMAT_0, WEIGHTS_ALIGNED, band_row(band, line), first, product_length(a), 4, v[n]);
        else load_run(FORMAT_F32, records + (u64)(line - ROWS) * tiles_along(a) * FLOAT_RECORD, first, 4, v[n]);
    }
}

INLINE void multiply_chunk(LOCAL const float4 *lines, float sums[4][4]) {
    UNROLLED(k, FLOAT_CHUNK / 4 / WARPS) {
        LOCAL const float4 *step = lines + k * WARPS + thread_index() / 32;
        float4 w[4];
        UNROLLED(r, 4) w[r] = step[(8 * r + lane_index() / 4) * PITCH];
        UNROLLED(c, 4) {
            const float4 x = step[(ROWS + 4 * c + lane_index() % 4) * PITCH];
            UNROLLED(r, 4)
                sums[c][r] = fma(w[r].w, x.w, fma(w[r].z, x.z, fma(w[r].y, x.y, fma(w[r].x, x.x, sums[c][r]))));
        }
    }
}

INLINE void multiply_band(const ProductArgs *a, Env env, Band band, u32 column, u32 split, float sums[4][4]) {
    GLOBAL const u8 *records = at(env, a->packed.values) + (u64)column * tiles_along(a) * FLOAT_RECORD;
    LOCAL float4 *lines = (LOCAL float4 *)env.shared;
    const u32 chunks = divide_up(product_length(a), FLOAT_CHUNK), first = chunks * split / a->splits,
              end = chunks * (split + 1) / a->splits;
    float v[LOADS][4];
    if (first < end) load_chunk(a, band, records, first, v);
    _Pragma("unroll 1") for (u32 chunk = first; chunk < end; chunk++) {
        UNROLLED(n, LOADS)
            lines[(n * WARPS + thread_index() / 32) * PITCH + lane_index()] =
                make_float4(v[n][0], v[n][1], v[n][2], v[n][3]);
        group_barrier();
        if (chunk + 1 < end) load_chunk(a, band, records, chunk + 1, v);
        multiply_chunk(lines, sums);
        group_barrier();
    }
}

INLINE LOCAL float *warp_sums_at(Env env, u32 side, u32 warp, u32 column) {
    return (LOCAL float *)env.shared + ((side * WARPS + warp) * WIDTH + column) * ROWS;
}

INLINE void run(const ProductArgs *a, Env env) {
    const u32 across = a->packed.columns / WIDTH, column = group_index() % across * WIDTH,
              split = group_index() / across % a->splits, band = group_index() / across / a->splits * 2;
    float sums[2][4][4] = {{{0}}};
    await_predecessor(env);
    SPECIALIZED(side, GATED ? 2 : 1) {
        BandId id = band_id(a, band);
        if (GATED) id.matrix = side;
        multiply_band(a, env, band_at(a, env, id, column_place(a, env, column)), column, split, sums[side]);
    }
    UNROLLED(i, GATED ? 32 : 16)
        warp_sums_at(env, i / 16, thread_index() / 32, i / 4 % 4 * 4 + lane_index() % 4)[i % 4 * 8 + lane_index() / 4] =
            sums[i / 16][i / 4 % 4][i % 4];
    group_barrier();

    for (u32 n = thread_index(); n < WIDTH * ROWS / 4; n += THREADS) {
        const u32 own_column = n / (ROWS / 4), row = n % (ROWS / 4) * 4;
        const Results results = prepare_results(a, env, column + own_column, band * BAND_ROWS + row, 4);
        float totals[2][4] = {{0}};
        UNROLLED(i, (GATED ? 2 : 1) * WARPS) {
            const float4 part = *(LOCAL const float4 *)(warp_sums_at(env, i / WARPS, i % WARPS, own_column) + row);
            UNROLLED(r, 4) totals[i / WARPS][r] += float_of(part, r);
        }
        if (!SPLIT) store_results(a, env, &results, 4, totals[0], totals[1]);
        UNROLLED(side, !SPLIT ? 0 : GATED ? 2 : 1) {
            *(GLOBAL float4 *)partial_sum_at(a, env, split, side, column + own_column, band * BAND_ROWS + row) =
                make_float4(totals[side][0], totals[side][1], totals[side][2], totals[side][3]);
        }
    }
}

KERNEL(ProductArgs, run)
