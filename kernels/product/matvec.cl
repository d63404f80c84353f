// Products with one column, or a few at a time.
//
// A work-group takes a share of the bands, and deals their tiles to its warps in even, consecutive runs. A warp leaves
// a partial sum for each band that it touched, and one barrier later a thread adds up each row, in a fixed order. A
// STAGED launch packs its one column itself, into shared memory, while its first tiles arrive.
//
// In a launch that CHOOSES its experts, each work-group ranks them for itself, and one more stores the choice.
#if STAGED
#define RECORDS LOCAL
#else
#define RECORDS GLOBAL
#endif
#include "product/outputs.h"
#include "product/stream.h"
#if CHOOSES
#include "common/choice.h"
#endif

// Narrow sub-groups lack the registers to keep these vectors for several columns.
INLINE float record_float(RECORDS const u8 *record, u32 vector, u32 part) {
    if (SUBGROUP_WIDTH && !SUBGROUPS && COLUMNS > 1) return ((RECORDS const float *)record)[4 * vector + part];
    return float_of(((RECORDS const float4 *)record)[vector], part);
}

INLINE void multiply_blocks(u32 format, Strip strip, RECORDS const u8 *const *records, float sums[COLUMNS][2]) {
    UNROLLED(part, 4) {
        UNROLLED(r, 2) {
            const u32 factor = level_factor(format, part), zero = shape_of(format).zero;
            const Scale s = load_scale(format, strip, r, part);
            u32 levels[4];
            load_levels(format, strip, r, part, levels);
            UNROLLED(c, COLUMNS) {
                const uint4 x = ((RECORDS const uint4 *)records[c])[4 * part + strip.t];
                const float x_scale = record_float(records[c], 16 + strip.t, part) * (1.0f / factor);
                const float x_sum = record_float(records[c], 20 + strip.t, part);
                i32 dot = 0;
                UNROLLED(i, 4) dot = dot_bytes(levels[i] * factor, word_of(x, i), dot);
                if (zero) sums[c][r] = fma(fma((float)dot, x_scale, -(float)zero * x_sum), s.scale, sums[c][r]);
                else sums[c][r] = fma((float)dot * x_scale, s.scale, fma(s.addend, x_sum, sums[c][r]));
            }
        }
    }
}

INLINE void multiply_dense(u32 format, Strip strip, RECORDS const u8 *const *records, float sums[COLUMNS][2]) {
    UNROLLED(n, 8) {
        UNROLLED(r, LANE_ROWS) {
            float w[8];
            load_padded_run(format, WEIGHTS_ALIGNED, strip.at[r], dense_run_start(strip, n), dense_limit(strip), 8, w);
            UNROLLED(c, COLUMNS) {
                RECORDS const float4 *x = (RECORDS const float4 *)records[c] + 8 * n + 2 * strip.t;
                float sum = w[0] * x[0].x;
                UNROLLED(i, 7) sum = fma(w[i + 1], float_of(x[(i + 1) / 4], (i + 1) % 4), sum);
                sums[c][r] += sum;
            }
        }
    }
}

INLINE void multiply_run(const ProductArgs *a, Env env, const Share *share, Stream *stream, u32 first, u32 count,
                         RECORDS const u8 *records, LOCAL u8 *partials) {
    const u32 tiles = tiles_along(a), lane = lane_index(), last_column = a->columns - 1 - share->place.i[1];
    for (u32 n = first / tiles, start = first % tiles; count; n++, start = 0) {
        const BandId id = share_band(a, share, n);
        const Band band = band_at(a, env, id, band_batch(share, n));
        const u32 end = min(tiles, start + count), slot = SLOTS > 1 ? side_of(share, n) : 0;
        float sums[COLUMNS][2] = {{0}};
        FOR_EACH_FORMAT(format, id.matrix) {
            _Pragma("unroll 1") for (u32 k = start; k < end; k++) {
                RECORDS const u8 *tile_records[COLUMNS];
                UNROLLED(c, COLUMNS)
                    tile_records[c] = records + ((slot + min(c, last_column)) * tiles + k) * RECORD_BYTES;
                Strip strip = strip_at(a, format, band, k, lane);
                take_tile(stream, &strip);
                if (DENSE) multiply_dense(format, strip, tile_records, sums);
                else multiply_blocks(format, strip, tile_records, sums);
                request_tile(a, env, share, stream);
            }
        }
        UNROLLED(i, LANE_ROWS * COLUMNS) {
            const u32 c = i / LANE_ROWS, r = i % LANE_ROWS, row = lane / 4 * LANE_ROWS + r;
            if (row < BAND_HEIGHT) partial_at(partials, n, thread_index() / 32, c, row)[lane % 4] = sums[c][r];
        }
        count -= end - start;
    }
}

INLINE void stage_input(const ProductArgs *a, Env env, const Share *share, LOCAL u8 *records) {
#if STAGED
    LOCAL float *slots = (LOCAL float *)env.shared;
    Column column = open_column(env, &a->input, product_length(a), share->place, slots);
    store_records(env, &column, SLOTS, a->input.x.stride[2], records);
    if (NORM == RMS_NORM) fill_slots(env, SUM, slots, column.squares);
    group_barrier();
    if (KEEPS_INPUT && share->index == 0)
        keep_column(env, column, share->packed_column, 0, input_factor(a, env, share, 0));
#endif
}

INLINE void run(const ProductArgs *a, Env env) {
#if CHOOSES
    if (group_index() == group_count() - 1) {
        await_without_admitting(env);
        rank_experts(&a->choice, env, 0, (LOCAL Ranking *)env.shared);
        store_choice(&a->choice, env, 0, (LOCAL Ranking *)env.shared);
        publish_to_successor();
        return;
    }
#endif
    Share share = find_share(a, env);
    const u32 tiles = share.bands * SIDES * tiles_along(a), run = max(divide_up(tiles, WARPS), 1u);
    const u32 first = min(warp_index(env) * run, tiles), count = min(run, tiles - first),
              record_bytes = tiles_along(a) * RECORD_BYTES;
    LOCAL u8 *staged = env.shared + RINGS_END, *partials = staged + (STAGED ? SLOTS * record_bytes : 0);

    // What does not depend on the launch before is done before waiting for it.
    Output output = locate_output(a, &share, run, thread_index());
    stage_grids();
    if (GRID_BYTES && !STAGED) group_barrier();
    if (EARLY_INPUT) forget_cached(at(env, a->input.x.at));
    if (EARLY_INPUT && tiles) stage_input(a, env, &share, staged);
#if CHOOSES
    await_predecessor(env);
#if DEPENDENT_LAUNCH // the input's loads would queue behind the first weights
    if (!EARLY_INPUT && tiles) stage_input(a, env, &share, staged);
#endif
    rank_experts(&a->choice, env, 0, (LOCAL Ranking *)partials);
    share.place.picked = expert_with_id(a, ((LOCAL Ranking *)partials)->order[share.place.i[2]]);
    group_barrier(); // the sums will overwrite the ranking
#else
    if (!EARLY) await_predecessor(env);
    find_experts(a, env, &share);
#endif
    Stream stream = open_stream(a, env, &share, first, count);
    if (EARLY) await_predecessor(env);
    if (!tiles) return;
    load_output_operands(a, env, &share, &output);
#if !(CHOOSES && DEPENDENT_LAUNCH)
    if (!EARLY_INPUT) stage_input(a, env, &share, staged);
#endif

#if STAGED
    RECORDS u8 *records = staged;
#else
    RECORDS u8 *records = at(env, a->packed.values) + (u64)share.packed_column * record_bytes;
#endif
    multiply_run(a, env, &share, &stream, first, count, records, partials);
    group_barrier();
    finish_output(a, env, &share, &output, partials);
    for (u32 i = thread_index() + THREADS; MANY_OUTPUTS && i < output_count(&share); i += THREADS) {
        output = locate_output(a, &share, run, i);
        load_output_operands(a, env, &share, &output);
        finish_output(a, env, &share, &output, partials);
    }
}

KERNEL(ProductArgs, run)
