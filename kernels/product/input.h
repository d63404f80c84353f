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

// Sixteen of the values that a thread takes for a layer norm's moments.
INLINE void load_for_moments(const Column *c, u32 start, float *v) {
    UNROLLED(n, 4)
        load_padded_run(INPUT_FORMAT, INPUT_ALIGNED, c->x, start + 4 * (n * THREADS + thread_index()), c->length, 4,
                        v + 4 * n);
}

// `slots` has two floats for each warp. The second pass over a short column finds it in registers.
INLINE Column open_column(Env env, const Input *input, u32 length, Place place, LOCAL float *slots) {
    Column c = {
        element_at(env, &input->x, place), at(env, input->gain), at(env, input->bias), length, 0, 1, 0, input, slots};
    if (NORM != LAYER_NORM) return c;
    float v[16];
    UNROLLED(pass, 2) {
        float total = 0;
        for (u32 start = 0; start < length; start += 16 * THREADS) {
            if (!pass || length > 16 * THREADS) load_for_moments(&c, start, v);
            UNROLLED(i, 16) {
                const bool exists = start + 4 * (i / 4 * THREADS + thread_index()) + i % 4 < length;
                total += !exists ? 0 : pass ? (v[i] - c.mean) * (v[i] - c.mean) : v[i];
            }
        }
        total = reduce_group(env, SUM, slots + pass * WARPS, total);
        if (pass) c.factor = norm_factor(input, length, total);
        else c.mean = total / (float)length;
    }
    return c;
}

INLINE void read_column(Column *c, u32 first, u32 count, float *v) {
    float gain[8], bias[8];
    load_padded_run(INPUT_FORMAT, INPUT_ALIGNED, c->x, first, c->length, count, v);
    if (GAIN) load_padded_run(FORMAT_F32, INPUT_ALIGNED, c->gain, first, c->length, count, gain);
    if (BIAS) load_padded_run(FORMAT_F32, INPUT_ALIGNED, c->bias, first, c->length, count, bias);
    UNROLLED(i, count) {
        if (NORM == RMS_NORM) c->squares = fma(v[i], v[i], c->squares);
        if (NORM == LAYER_NORM) v[i] = first + i < c->length ? (v[i] - c->mean) * c->factor : 0;
        if (GAIN) v[i] *= gain[i];
        if (BIAS) v[i] += bias[i];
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
        float v[4][8];
        UNROLLED(n, batch) {
            const u32 first = start + (n * THREADS + thread_index()) * 8, c = min(first / padded, count - 1);
            column->x = x + c * stride;
            if (start + n * THREADS * 8 < total) read_column(column, first - c * padded, 8, v[n]);
        }
        UNROLLED(n, batch) {
            if (start + n * THREADS * 8 >= total) continue;
            const u32 first = start + (n * THREADS + thread_index()) * 8;
            store_run(env, records, first, v[n], first < total);
        }
    }
}
#endif

// For a norm whose result has other readers too.
INLINE void keep_column(Env env, const Input *input, Column column, u32 index, float factor) {
    GLOBAL float4 *kept = (GLOBAL float4 *)at(env, input->kept) + (u64)index * (column.length / 4);
    for (u32 i = thread_index(); i < column.length / 4; i += THREADS) {
        float v[4];
        read_column(&column, 4 * i, 4, v);
        kept[i] = make_float4(v[0] * factor, v[1] * factor, v[2] * factor, v[3] * factor);
    }
}
