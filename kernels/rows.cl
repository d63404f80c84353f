// Ops that reduce each row: norms, softmax, sums and argmax.
// A thread keeps its first HELD values in registers, and reads the rest again in each pass.
#include "args/rows.h"
#include "common/alibi.h"
#include "common/steps.h"
#include "common/team.h"

// A LONG row needs more loads in flight to hide the memory's latency.
#if LONG
#define HELD 16
#define IN_BATCHES _Pragma("unroll 16")
#else
#define HELD (TEAM == 32 ? 8 : 4)
#define IN_BATCHES _Pragma("unroll 4")
#endif
#define ONE_RESULT (KIND == ROWS_SUM || KIND == ROWS_MEAN || KIND == ROWS_ARGMAX)

typedef struct {
    GLOBAL const u8 *values, *mask;
    float slope, held[HELD];
    u32 first, length;
} Row;

INLINE float load_row_value(const RowsArgs *a, const Row *row, u32 i) {
    const float v =
        load_dense(SOURCE_FORMAT, row->values + (u64)i * (DENSE ? shape_of(SOURCE_FORMAT).bytes : a->source.stride[0]));
    if (KIND != ROWS_SOFT_MAX) return v;
    return v * a->parameter + (MASK_FORMAT ? row->slope * load_value(MASK_FORMAT, row->mask, i) : 0);
}

#define FOR_EACH_VALUE(statement)                                                                                      \
    UNROLLED(n, HELD) {                                                                                                \
        const u32 i = row.first + n * TEAM;                                                                            \
        const float v = row.held[n];                                                                                   \
        if (i < row.length) statement;                                                                                 \
    }                                                                                                                  \
    IN_BATCHES for (u32 i = row.first + HELD * TEAM; i < row.length; i += TEAM) {                                      \
        const float v = load_row_value(a, &row, i);                                                                    \
        statement;                                                                                                     \
    }

// What is summed over a row, after `centre` has been found.
INLINE float summand(float v, float centre) {
    if (KIND == ROWS_SOFT_MAX) return exp(v - centre);
    return KIND == ROWS_SUM || KIND == ROWS_MEAN ? v : (v - centre) * (v - centre);
}

INLINE StepOperands load_operands(const RowsArgs *a, Env env, Place place, u32 i) {
    StepOperands operands;
    place.i[0] = i;
    load_step_operands(env, a->steps, 0, place, &operands);
    return operands;
}

INLINE void store_result(const RowsArgs *a, Env env, Place place, u32 i, StepOperands operands, float v) {
    place.i[0] = i;
    GLOBAL u8 *result = row_at(env, &a->result, place.i[1], place.i[2], place.i[3]) +
                        (u64)i * (DENSE ? shape_of(RESULT_FORMAT).bytes : a->result.stride[0]);
    if (RESULT_FORMAT == FORMAT_I64) *(GLOBAL i64 *)result = (i64)v;
    else store_dense(RESULT_FORMAT, result, apply_steps(a->steps, 0, &operands, v, 0));
}

INLINE void run(const RowsArgs *a, Env env) {
    const Place place = team_row(a->extent);
    const bool exists = place.i[3] < a->extent[3];
    Row row;
    row.values = element_at(env, &a->source, place);
    row.first = thread_index() % TEAM;
    row.length = exists ? a->extent[0] : 0;
    if (MASK_FORMAT) {
        row.mask = row_at(env, &a->mask, place.i[1], place.i[2] % a->mask_extent[2], place.i[3] % a->mask_extent[3]);
        row.slope = alibi_slope(a->max_bias, place.i[2], a->extent[2]);
    }
    await_predecessor(env);
    UNROLLED(n, HELD)
        row.held[n] = row.first + n * TEAM < row.length ? load_row_value(a, &row, row.first + n * TEAM) : 0;
    // Loads that followed a store would wait for it, so the held values' operands are read now.
    StepOperands operands[HELD];
    UNROLLED(n, ONE_RESULT ? 0 : HELD) {
        if (row.first + n * TEAM < row.length) operands[n] = load_operands(a, env, place, row.first + n * TEAM);
    }

    const float sink = SINKS ? ((GLOBAL const float *)at(env, a->sinks))[place.i[2]] : -INFINITY;
    float centre = KIND == ROWS_SOFT_MAX || KIND == ROWS_ARGMAX ? sink : 0, total = 0;
    if (KIND == ROWS_SOFT_MAX || KIND == ROWS_NORM || KIND == ROWS_ARGMAX) {
        const u32 how = KIND == ROWS_NORM ? SUM : MAXIMUM;
        FOR_EACH_VALUE(centre = combine(how, centre, v))
        centre = reduce_team(env, how, 0, centre);
        if (KIND == ROWS_NORM) centre /= (float)a->extent[0];
    }
    // Among equal maxima the host takes the last.
    const u32 how = KIND == ROWS_ARGMAX ? MAXIMUM : SUM;
    FOR_EACH_VALUE(total = combine(how, total, KIND != ROWS_ARGMAX ? summand(v, centre) : v == centre ? (float)i : 0))
    total = reduce_team(env, how, 1, total);

    if (ONE_RESULT) {
        if (exists && row.first == 0)
            store_result(a, env, place, 0, load_operands(a, env, place, 0),
                         KIND == ROWS_MEAN ? total / (float)a->extent[0] : total);
        return;
    }
    const float factor = 1 / (KIND == ROWS_SOFT_MAX  ? total + (SINKS ? exp(sink - centre) : 0)
                              : KIND == ROWS_L2_NORM ? fmax(sqrt(total), a->parameter)
                                                     : sqrt(total / (float)a->extent[0] + a->parameter));
    for (u32 first = row.first; first < row.length; first += HELD * TEAM) {
        UNROLLED(n, HELD) {
            const u32 i = first + n * TEAM;
            if (first != row.first && i < row.length)
                row.held[n] = load_row_value(a, &row, i), operands[n] = load_operands(a, env, place, i);
        }
        UNROLLED(n, HELD) {
            const u32 i = first + n * TEAM;
            const float v = KIND == ROWS_SOFT_MAX ? summand(row.held[n], centre) : row.held[n] - centre;
            if (i < row.length) store_result(a, env, place, i, operands[n], v * factor);
        }
    }
}

KERNEL(RowsArgs, run)
