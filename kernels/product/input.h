// Reads one column of a product's input, through its norm, and packs it into records.
// An RMS norm's factor is left out and applied to the finished sums, which saves a pass.
#include "args/product.h"
#include "common/place.h"
#include "common/reduce.h"
#include "formats/values.h"

typedef struct {
    GLOBAL const u8 *x, *gain, *bias;
    u32 length;
    float mean, factor; // of a layer norm
    float squares;      // of the values that this thread has read
    const Input *input;
    LOCAL float *slots;
} Column;

INLINE float norm_factor(const Input *input, u32 length, float squares) {
    return rsqrt(squares / (float)length + input->epsilon);
}

// `slots` has two floats for each warp.
INLINE Column open_column(Env env, const Input *input, u32 length, Place place, LOCAL float *slots) {
    const Column c = {
        element_at(env, &input->x, place), at(env, input->gain), at(env, input->bias), length, 0, 1, 0, input, slots};
    return c;
}

// Four or eight values, and all that their norm takes, so that it costs one round of loads.
typedef struct {
    float x[8], gain[8], bias[8];
    u32 first;
} ColumnRun;

INLINE void load_column_run(const Column *c, u32 first, u32 count, ColumnRun *run) {
    run->first = first;
    load_padded_run(INPUT_FORMAT, INPUT_ALIGNED, c->x, first, c->length, count, run->x);
    if (GAIN) load_padded_run(FORMAT_F32, INPUT_ALIGNED, c->gain, first, c->length, count, run->gain);
    if (BIAS) load_padded_run(FORMAT_F32, INPUT_ALIGNED, c->bias, first, c->length, count, run->bias);
}

INLINE float add_to_moment(const Column *c, u32 pass, const float *x, u32 first, u32 count, float total) {
    UNROLLED(i, count) total += first + i >= c->length ? 0 : pass ? (x[i] - c->mean) * (x[i] - c->mean) : x[i];
    return total;
}

// For a layer norm, by the whole work-group. Its threads' first runs, of `count` values each, make up the column's
// start.
INLINE void find_moments(Env env, Column *c, const ColumnRun *runs, u32 run_count, u32 count) {
    UNROLLED(pass, NORM == LAYER_NORM ? 2 : 0) {
        float total = 0, x[4];
        UNROLLED(n, run_count) total = add_to_moment(c, pass, runs[n].x, runs[n].first, count, total);
        _Pragma("unroll 2") for (u32 first = run_count * count * THREADS + 4 * thread_index(); first < c->length;
                                 first += 4 * THREADS) {
            load_padded_run(INPUT_FORMAT, INPUT_ALIGNED, c->x, first, c->length, 4, x);
            total = add_to_moment(c, pass, x, first, 4, total);
        }
        total = reduce_group(env, SUM, c->slots + pass * WARPS, total);
        if (pass) c->factor = norm_factor(c->input, c->length, total);
        else c->mean = total / (float)c->length;
    }
}

INLINE void norm_run(Column *c, const ColumnRun *run, u32 count, float *v) {
    UNROLLED(i, count) {
        v[i] = run->x[i];
        if (NORM == RMS_NORM) c->squares = fma(v[i], v[i], c->squares);
        if (NORM == LAYER_NORM) v[i] = run->first + i < c->length ? (v[i] - c->mean) * c->factor : 0;
        if (GAIN) v[i] *= run->gain[i];
        if (BIAS) v[i] += run->bias[i];
    }
}

#define RECORD_BYTES (PACKING == PACK_BYTES ? BYTE_RECORD : FLOAT_RECORD)

// A byte record is uint4 [6][4 quarters]: the four parts' bytes, their scales, then their scaled sums.
// Two neighbouring lanes share a part.
INLINE void store_bytes(Env env, RECORDS u8 *record, u32 first, const float *v, bool wanted) {
    u32 top_bits = as_uint(1e-35f), rounded[8], words[2];
    UNROLLED(i, 8) top_bits = max(top_bits, magnitude_bits(v[i]));
    const float scale = as_float(max(top_bits, word_across(env, top_bits, 1))) * (1.0f / 127),
                inverse = fast_divide(1.0f, scale);
    UNROLLED(i, 8) rounded[i] = as_uint(fma(v[i], inverse, 12582912.0f)); // leaves the integer in the low byte
    UNROLLED(i, 2) {
        const u32 *four = rounded + 4 * i;
        words[i] = pick_bytes(pick_bytes(four[0], four[1], 0x40), pick_bytes(four[2], four[3], 0x40), 0x5410);
    }
    const i32 own = dot_bytes(0x01010101, words[0], dot_bytes(0x01010101, words[1], 0));
    const float sum = scale * (float)(own + (i32)word_across(env, (u32)own, 1));
    if (!wanted) return;
    const u32 t = first / QUARTER_LENGTH, part = first / 16 % 4, second = first / 8 % 2;
    *(RECORDS uint2 *)(record + 64 * part + 16 * t + 8 * second) = make_uint2(words[0], words[1]);
    *(RECORDS float *)(record + 64 * (4 + second) + 16 * t + 4 * part) = second ? sum : scale;
}

INLINE void store_run(Env env, RECORDS u8 *records, u32 first, const float *v, bool wanted) {
    RECORDS u8 *record = records + first / TILE_LENGTH * RECORD_BYTES;
    if (PACKING == PACK_BYTES) {
        store_bytes(env, record, first % TILE_LENGTH, v, wanted);
    } else if (wanted) {
        RECORDS float4 *to = (RECORDS float4 *)record + first % TILE_LENGTH / 4;
        UNROLLED(i, 2) to[i] = make_float4(v[4 * i], v[4 * i + 1], v[4 * i + 2], v[4 * i + 3]);
    }
}

#ifdef JOIN
#include "product/joined_input.h"
#else
// By the whole work-group, for `count` columns that are `stride` bytes apart. Several runs are read before any is used,
// so that their loads overlap.
INLINE void store_records(Env env, Column *column, u32 count, u64 stride, RECORDS u8 *records) {
    const u32 padded = divide_up(column->length, TILE_LENGTH) * TILE_LENGTH, total = count * padded,
              batch = GAIN ? 2 : 4;
    GLOBAL const u8 *x = column->x;
    for (u32 start = 0; start < total; start += batch * 8 * THREADS) {
        ColumnRun runs[4];
        UNROLLED(n, batch) {
            const u32 first = start + (n * THREADS + thread_index()) * 8, c = min(first / padded, count - 1);
            column->x = x + c * stride;
            if (NORM == LAYER_NORM || start + n * THREADS * 8 < total)
                load_column_run(column, first - c * padded, 8, &runs[n]);
        }
        if (start == 0) find_moments(env, column, runs, batch, 8);
        UNROLLED(n, batch) {
            if (start + n * THREADS * 8 >= total) continue;
            const u32 first = start + (n * THREADS + thread_index()) * 8;
            float v[8];
            norm_run(column, &runs[n], 8, v);
            store_run(env, records, first, v, first < total);
        }
    }
}
#endif

// For a norm whose result has other readers too. `index` is the column's.
INLINE void keep_four(Env env, const Column *c, u32 index, u32 first, const float *v, float factor) {
    if (first < c->length)
        ((GLOBAL float4 *)at(env, c->input->kept))[((u64)index * c->length + first) / 4] =
            make_float4(v[0] * factor, v[1] * factor, v[2] * factor, v[3] * factor);
}

INLINE void keep_column(Env env, Column column, u32 index, u32 start, float factor) {
    for (u32 first = start + 4 * thread_index(); first < column.length; first += 8 * THREADS) {
        ColumnRun runs[2];
        UNROLLED(n, 2) load_column_run(&column, first + 4 * n * THREADS, 4, &runs[n]);
        UNROLLED(n, 2) {
            float v[4];
            norm_run(&column, &runs[n], 4, v);
            keep_four(env, &column, index, runs[n].first, v, factor);
        }
    }
}
