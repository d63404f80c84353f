// Elementwise work: load, apply steps, store. That covers copies, casts, row lookups and row writes too.
// A thread takes RUN consecutive values of a row: a block of a quantized result, eight of a quantized source, else
// four. ALIGNED says that they can be moved as vectors.
#include "args/map.h"
#include "common/steps.h"
#include "formats/quantize.h"

// A longer run would not fit in registers.
#if RUN > 32
#define ALONG_RUN ROLLED
#else
#define ALONG_RUN UNROLLED
#endif

#if WIDE
typedef u64 Count;
#else
typedef u32 Count;
#endif

INLINE Place place_of(Count n, u32 row_length, const u32 *extent) {
    const Count row = n / row_length, plane = row / extent[1];
    return make_place((u32)(n % row_length), (u32)(row % extent[1]), (u32)(plane % extent[2]),
                      (u32)(plane / extent[2]));
}

INLINE Place wrapped(const MapArgs *a, Place place) {
    UNROLLED(d, 4) place.i[d] %= a->source_extent[d];
    return place;
}

INLINE float load_source(const MapArgs *a, Env env, Place place) {
    if (RESHAPED) {
        const u64 n =
            (((u64)place.i[3] * a->extent[2] + place.i[2]) * a->extent[1] + place.i[1]) * a->extent[0] + place.i[0];
        place = place_of((Count)n, a->source_extent[0], a->source_extent);
    }
    if (REPEATED) place = wrapped(a, place);
    if (is_dense(SOURCE_FORMAT)) return load_dense(SOURCE_FORMAT, element_at(env, &a->source, place));
    return load_value(SOURCE_FORMAT, row_at(env, &a->source, place.i[1], place.i[2], place.i[3]), place.i[0]);
}

INLINE void store_run(const MapArgs *a, GLOBAL u8 *row, u32 first, const float *v) {
    if (!is_dense(RESULT_FORMAT)) {
        quantize_block(RESULT_FORMAT, row + (u64)(first / RUN) * shape_of(RESULT_FORMAT).bytes, v);
    } else if (ALIGNED && RESULT_FORMAT == FORMAT_F32) {
        UNROLLED(i, RUN / 4)
            ((GLOBAL float4 *)row)[first / 4 + i] = make_float4(v[4 * i], v[4 * i + 1], v[4 * i + 2], v[4 * i + 3]);
    } else if (ALIGNED && RESULT_FORMAT == FORMAT_F16) {
        UNROLLED(i, RUN / 4)
            ((GLOBAL uint2 *)row)[first / 4 + i] =
                make_uint2(to_halves(v[4 * i], v[4 * i + 1]), to_halves(v[4 * i + 2], v[4 * i + 3]));
    } else {
        UNROLLED(i, RUN) {
            if (first + i < a->extent[0]) store_dense(RESULT_FORMAT, row + (first + i) * a->result.stride[0], v[i]);
        }
    }
}

// A thread's own stores would each fill a sixteenth of what the cache takes at once. So the work-group's blocks pass
// through shared memory. `offset` is that of the thread's block in the result.
INLINE void store_cached_blocks(const MapArgs *a, Env env, u64 offset, const float *v) {
    const u32 pairs = max(shape_of(RESULT_FORMAT).bytes / 2, 1u);
    LOCAL u64 *offsets = (LOCAL u64 *)env.shared;
    LOCAL u16 *blocks = (LOCAL u16 *)(offsets + THREADS);
    offsets[thread_index()] = offset;
    u32 own[CACHED_PAIRS];
    quantize_cached(RESULT_FORMAT, own, v);
    UNROLLED(i, pairs) blocks[thread_index() * pairs + i] = (u16)own[i];
    group_barrier();
    UNROLLED(i, pairs) {
        const u32 n = i * THREADS + thread_index();
        if ((Count)group_index() * THREADS + n / pairs < a->runs)
            ((GLOBAL u16 *)(at(env, a->result.at) + offsets[n / pairs]))[n % pairs] = blocks[n];
    }
}

INLINE void run(const MapArgs *a, Env env) {
    const Count run = (Count)group_index() * THREADS + thread_index();
    Place place =
        place_of(is_cached(RESULT_FORMAT) && run >= a->runs ? 0 : run, divide_up(a->extent[0], RUN), a->extent);
    if (!is_cached(RESULT_FORMAT) && run >= a->runs) return;
    UNROLLED(d, 4) work_out(place.i[d]);
    await_predecessor(env);

    const u32 first = place.i[0] * RUN;
    i64 index = 0;
    if (INDEXES) {
        const Place from = make_place(place.i[1], place.i[2] % a->index_extent[1], place.i[3] % a->index_extent[2], 0);
        index = load_index(INDEX_FORMAT, element_at(env, &a->indices, from));
        place.picked = (i32)index;
    }

    float v[RUN];
    Place from = place;
    if (INDEXES == INDEX_SOURCE_ROW) from.i[1] = (u32)index;
    if (ALIGNED) {
        from.i[0] = first;
        if (REPEATED) from = wrapped(a, from);
        GLOBAL const u8 *row = row_at(env, &a->source, from.i[1], from.i[2], from.i[3]);
        const u32 piece = RUN == 8 ? 8 : 4;
        ALONG_RUN(i, RUN / piece) load_run(SOURCE_FORMAT, row, from.i[0] + piece * i, piece, v + piece * i);
    }
    ALONG_RUN(i, RUN) {
        if (!ALIGNED && first + i >= a->extent[0]) continue;
        from.i[0] = place.i[0] = first + i;
        v[i] = run_steps(env, a->steps, place, ALIGNED ? v[i] : load_source(a, env, from));
    }
    GLOBAL u8 *row =
        row_at(env, &a->result, INDEXES == INDEX_RESULT_ROW ? (u64)index : place.i[1], place.i[2], place.i[3]);
#if RUN == 32
    if (is_cached(RESULT_FORMAT))
        store_cached_blocks(a, env, (u64)(block_holding(RESULT_FORMAT, row, first) - at(env, a->result.at)), v);
#endif
    if (!is_cached(RESULT_FORMAT)) store_run(a, row, first, v);
}

KERNEL(MapArgs, run)
