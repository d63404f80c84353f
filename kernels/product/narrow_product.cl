// Products with up to eight columns, on a tile multiply. A work-group takes a share of the bands, as in matvec.cl, but
// its warps' runs go through all the bands for each tile of the length. So a warp keeps that stretch of the input in
// registers, and adds to its own sums for every band in shared memory.
#include "common/reduce.h"
#include "product/fragments.h"
#include "product/image.h"
#include "product/results.h"
#include "product/stream.h"

#define BAND_SUMS (BAND_ROWS * COLUMNS)

// A level's byte is a subnormal half as it stands, 2^24 times too small, so one multiply-add makes it a weight. That
// takes scales at the top of the halves' range. Returns the power of two that was divided out of row r's.
#define SUBNORMAL_UNIT 0x1p-24f

INLINE float fit_scales(Env env, u32 format, const StripScales *scales, u32 r, HalfScales *halves) {
    float top = 0;
    UNROLLED(part, 4) {
        const Scale s = scales->of_part[r][part];
        top = fmax(top, fmax(fabs(s.scale), fabs(s.addend) * SUBNORMAL_UNIT));
    }
    const float range = half_range_scale(reduce_lanes(env, MAXIMUM, 4, top)), inverse = inverse_power_of_two(range);
    UNROLLED(part, 4) {
        const float scale = scales->of_part[r][part].scale * inverse, zero = (float)shape_of(format).zero;
        const float addend = (zero != 0 ? -zero * scale : scales->of_part[r][part].addend * inverse) * SUBNORMAL_UNIT;
        halves->of_part[r][part] = to_halves(scale * (1.0f / level_factor(format, part)), addend);
    }
    return range;
}

INLINE void make_small_fragment(u32 format, const Slab *slab, const HalfScales *scales, u32 step, u32 *fragment) {
    UNROLLED(i, 4) {
        const u32 levels = slab->words[i % 2][step % 4] * level_factor(format, step / 4);
        fragment[i] = scale_halves(pick_bytes(levels, 0, i < 2 ? 0x4140 : 0x4342), scales->of_part[i % 2][step / 4]);
    }
}

// `following` is the input of the next stretch, if this is the last tile of the present one.
INLINE float4 multiply_tile(Env env, u32 format, Strip strip, uint4 *x, GLOBAL const uint4 *following) {
    const StripScales scales = load_strip_scales(format, strip);
    HalfScales halves;
    float ranges[2], c[2][4] = {{0}};
    UNROLLED(r, 2) ranges[r] = DENSE ? 1 : fit_scales(env, format, &scales, r, &halves);
    UNROLLED(part, 4) {
        const Slab slab = load_slab(format, strip, part);
        UNROLLED(i, 4) {
            const u32 step = 4 * part + i;
            u32 fragment[4];
            if (DENSE) make_fragment(format, &slab, &halves, step, fragment);
            else make_small_fragment(format, &slab, &halves, step, fragment);
            multiply_fragments(env, c[i % 2], fragment, word_of(x[step / 2], i % 2 * 2),
                               word_of(x[step / 2], i % 2 * 2 + 1));
            if (i % 2 && following) x[step / 2] = following[step / 2 * 4];
        }
    }
    UNROLLED(i, 4) c[0][i] = (c[0][i] + c[1][i]) * (DENSE ? 1 : 1 / SUBNORMAL_UNIT) * ranges[i / 2];
    return make_float4(c[0][0], c[0][1], c[0][2], c[0][3]);
}

INLINE void multiply_run(const ProductArgs *a, Env env, const Share *share, Stream *stream, Cursor cursor, u32 count,
                         LOCAL float *own_sums) {
    const u32 g = lane_index() / 4, t = lane_index() % 4, record = HALF_RECORD / 16;
    GLOBAL const uint4 *column =
        (GLOBAL const uint4 *)at(env, a->packed.values) + min(g, a->columns - 1) * tiles_along(a) * record + t;
    uint4 x[8];
    UNROLLED(j, 8) x[j] = column[min(cursor.k, tiles_along(a) - 1) * record + 4 * j];
    _Pragma("unroll 1") for (; count; count--) {
        const Cursor now = cursor;
        const BandId id = share_band(a, share, now.band);
        advance_cursor(a, share, &cursor);
        FOR_EACH_FORMAT(format, id.matrix) {
            Strip strip = strip_at(a, format, band_at(a, env, id, share->place), now.k, lane_index());
            take_tile(stream, &strip);
            const float4 c =
                multiply_tile(env, format, strip, x, cursor.k != now.k && count > 1 ? column + cursor.k * record : 0);
            LOCAL float4 *sums = (LOCAL float4 *)(own_sums + now.band * BAND_SUMS) + 8 * t + g;
            if (t < COLUMNS / 2) *sums = make_float4(sums->x + c.x, sums->y + c.y, sums->z + c.z, sums->w + c.w);
        }
        request_tile(a, env, share, stream);
    }
}

// A thread past the share's end prepares a column that does not exist.
INLINE Results prepare_output(const ProductArgs *a, Env env, const Share *share, u32 i) {
    const u32 column = i < share->bands * BAND_SUMS ? i / BAND_ROWS % COLUMNS : COLUMNS;
    return prepare_results(a, env, column, (share->first_band + i / BAND_SUMS) * BAND_ROWS + i % BAND_ROWS, 1);
}

INLINE void run(const ProductArgs *a, Env env) {
    const Share share = find_share(a, env);
    const u32 warp_sums = share.bands * SIDES * BAND_SUMS, tiles = share.bands * SIDES * tiles_along(a),
              run = divide_up(tiles, WARPS);
    const u32 warp = warp_index(env), first = min(warp * run, tiles), count = min(run, tiles - first);
    LOCAL float *sums = (LOCAL float *)(env.shared + RINGS_END);
    for (u32 i = thread_index(); i < WARPS * warp_sums; i += THREADS) sums[i] = 0;
    stage_grids();
    group_barrier();
    Stream stream = open_stream(a, env, &share, first, count);
    await_predecessor(env);
    Results results = prepare_output(a, env, &share, thread_index());
    multiply_run(a, env, &share, &stream, cursor_at(a, &share, first), count, sums + warp * warp_sums);
    group_barrier();

    for (u32 i = thread_index(); i < share.bands * BAND_SUMS; i += THREADS) {
        const u32 column = i / BAND_ROWS % COLUMNS;
        LOCAL const float *first_sum =
            sums + i / BAND_SUMS * BAND_SUMS + column / 2 * 2 * BAND_ROWS + i % BAND_ROWS * 2 + column % 2;
        float totals[2] = {0, 0};
        if (i >= THREADS) results = prepare_output(a, env, &share, i);
        UNROLLED(j, WARPS * SIDES)
            totals[j % SIDES] += first_sum[j / SIDES * warp_sums + j % SIDES * share.bands * BAND_SUMS];
        store_results(a, env, &results, 1, totals, totals + 1);
    }
}

KERNEL(ProductArgs, run)
