// The input of a one-column product may be the sum or the product of two vectors, which the launch then joins itself:
// x may first pass through an RMS norm and a gain of its own, and the other vector through a sigmoid.
// The result may be multiplied by one number.
// The other vector is contiguous, or lies in runs of OTHER_RUN values. The norm is over runs of INNER_LANES times eight
// values, or with 0 over the whole column.

#define JOINED_BATCH 2

INLINE float sum_of_squares(const float *v) {
    float sum = 0;
    UNROLLED(i, 8) sum = fma(v[i], v[i], sum);
    return sum;
}

INLINE void load_eight(GLOBAL const u8 *row, u32 first, u32 length, float *v) {
    load_padded_run(FORMAT_F32, true, row, first, length, 8, v);
}

typedef struct {
    float x[8], other[8], gain[8], squares, scale; // x has its own gain, but not yet its norm's factor
} JoinedRun;

INLINE JoinedRun load_joined_run(Env env, const Column *c, u32 first) {
    const Input *input = c->input;
    JoinedRun run;
    float gain[8];
    load_eight(c->x, first, c->length, run.x);
    if (INNER_GAIN)
        load_eight(at(env, input->inner_gain), INNER_LANES ? first % (8 * max(INNER_LANES, 1)) : first, c->length,
                   gain);
    if (GAIN) load_eight(c->gain, first, c->length, run.gain);
    const u32 n = OTHER_RUN ? first / max(OTHER_RUN, 1) : 0, start = n * OTHER_RUN;
    load_eight(at(env, input->other) + (u64)n * input->other_stride, first - start,
               first < c->length ? c->length - start : 0, run.other);
    run.scale = SCALES_JOIN ? load_dense(FORMAT_F32, at(env, input->scale)) : 1;
    run.squares = sum_of_squares(run.x);
    UNROLLED(i, INNER_GAIN ? 8 : 0) run.x[i] *= gain[i];
    return run;
}

// The first runs are in registers already, so that a short column is read only once.
INLINE float whole_column_factor(Env env, const Column *c, const JoinedRun *runs) {
    float total = 0, v[8];
    UNROLLED(n, JOINED_BATCH) total += runs[n].squares;
    for (u32 first = (JOINED_BATCH * THREADS + thread_index()) * 8; first < c->length; first += THREADS * 8) {
        load_eight(c->x, first, c->length, v);
        total += sum_of_squares(v);
    }
    return rsqrt(reduce_group(env, SUM, c->slots + WARPS, total) / (float)c->length + c->input->inner_epsilon);
}

// The first work-group writes the joined vector, if it has other readers. Leaves the product's input in run->x.
INLINE void join_run(Env env, Column *c, u32 first, float factor, JoinedRun *run) {
    float *v = run->x;
    UNROLLED(i, 8) {
        const float x = v[i] * factor, y = run->other[i];
        v[i] = first >= c->length     ? 0
               : JOIN == JOIN_SUM     ? x + y
               : JOIN == JOIN_PRODUCT ? x * y
                                      : x * fast_divide(1.0f, 1 + fast_exp2(-1.44269504f * y));
        if (SCALES_JOIN) v[i] *= run->scale;
    }
    UNROLLED(i, KEEPS_JOIN ? 2 : 0) {
        if (group_index() == 0 && first < c->length)
            ((GLOBAL float4 *)at(env, c->input->kept))[first / 4 + i] =
                make_float4(v[4 * i], v[4 * i + 1], v[4 * i + 2], v[4 * i + 3]);
    }
    c->squares += sum_of_squares(v);
    UNROLLED(i, GAIN ? 8 : 0) v[i] *= run->gain[i];
}

INLINE void store_records(Env env, Column *column, u32 count, u64 stride, RECORDS u8 *records) {
    const u32 padded = divide_up(column->length, TILE_LENGTH) * TILE_LENGTH;
    float factor = 1;
    for (u32 start = 0; start < padded; start += JOINED_BATCH * 8 * THREADS) {
        JoinedRun runs[JOINED_BATCH];
        UNROLLED(n, JOINED_BATCH) runs[n] = load_joined_run(env, column, start + (n * THREADS + thread_index()) * 8);
        if (INNER_NORM && !INNER_LANES && start == 0) factor = whole_column_factor(env, column, runs);
        UNROLLED(n, JOINED_BATCH) {
            if (start + n * THREADS * 8 >= padded) continue;
            const u32 first = start + (n * THREADS + thread_index()) * 8;
            if (INNER_LANES)
                factor = rsqrt(reduce_lanes(env, SUM, INNER_LANES, runs[n].squares) / (8.0f * INNER_LANES) +
                               column->input->inner_epsilon);
            join_run(env, column, first, factor, &runs[n]);
            store_run(env, records, first, runs[n].x, first < padded);
        }
    }
}
