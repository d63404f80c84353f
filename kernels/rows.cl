// Ops that reduce each row: norms, softmax, sums and argmax.
#include "args/rows.h"
#include "common/alibi.h"
#include "common/steps.h"
#include "common/team.h"

#define ONE_RESULT (KIND >= ROWS_SUM)
#define CENTRED (KIND == ROWS_SOFT_MAX || KIND == ROWS_NORM || KIND == ROWS_ARGMAX)
#define PADDING_IS_NEUTRAL (KIND != ROWS_NORM && KIND != ROWS_ARGMAX)
#define CENTRE_BY (KIND == ROWS_NORM ? SUM : MAXIMUM)
#define TOTAL_BY (KIND == ROWS_ARGMAX ? MAXIMUM : SUM)

// The pointers are to the thread's first value. With DENSE rows, its others are at fixed distances.
typedef struct {
    GLOBAL const u8 *values, *mask;
    float slope, held[HELD];
    u32 first, rest; // the values from there on
} Row;

// Past the row's end, a value that adds nothing to a softmax or a plain sum.
INLINE float load_row_value(const RowsArgs *a, const Row *row, u32 start, u32 n) {
    const u64 i = (u64)start + n * TEAM;
    const bool exists = start + n * TEAM < row->rest;
    const float v = exists ? load_dense(SOURCE_FORMAT,
                                        row->values + i * (DENSE ? shape_of(SOURCE_FORMAT).bytes : a->source.stride[0]))
                           : 0;
    if (KIND != ROWS_SOFT_MAX) return v;
    const float mask = !exists       ? -INFINITY
                       : MASK_FORMAT ? load_dense(MASK_FORMAT, row->mask + i * shape_of(MASK_FORMAT).bytes)
                                     : 0;
    return v * a->parameter + (MASK_FORMAT ? row->slope * mask : mask);
}

#define FOR_THOSE(values, start, with_padding, statement)                                                              \
    UNROLLED(n, HELD) {                                                                                                \
        const u32 i = row->first + (start) + n * TEAM;                                                                 \
        const float v = (values)[n];                                                                                   \
        if ((with_padding) || (start) + n * TEAM < row->rest) statement;                                               \
    }

#define FOR_EACH_VALUE(statement)                                                                                      \
    FOR_THOSE(row->held, 0, PADDING_IS_NEUTRAL, statement)                                                             \
    for (u32 start = HELD * TEAM; LONG && start < row->rest; start += HELD * TEAM) {                                   \
        float later[HELD];                                                                                             \
        UNROLLED(n, HELD) later[n] = load_row_value(a, row, start, n);                                                 \
        FOR_THOSE(later, start, PADDING_IS_NEUTRAL, statement)                                                         \
    }

// What goes into the total, once the centre has been found. Among equal maxima the host takes the last.
INLINE float term(float v, u32 i, float centre) {
    if (KIND == ROWS_SOFT_MAX) return fast_exp2(1.44269504f * (v - centre));
    if (KIND == ROWS_ARGMAX) return v == centre ? (float)i : 0;
    return ONE_RESULT ? v : (v - centre) * (v - centre);
}

INLINE Summary summarize(const RowsArgs *a, Env env, const Row *row, u32 count, float sink) {
    Summary s = {CENTRED && CENTRE_BY == MAXIMUM ? sink : 0, 0};
    if (CENTRED) {
        FOR_EACH_VALUE(s.centre = combine(CENTRE_BY, s.centre, v))
        s.centre = reduce_team(env, CENTRE_BY, 0, s.centre);
        if (KIND == ROWS_NORM) s.centre /= (float)count;
    }
    FOR_EACH_VALUE(s.total = combine(TOTAL_BY, s.total, term(v, i, s.centre)))
    s.total = reduce_team(env, TOTAL_BY, 1, s.total);
    return s;
}

INLINE u32 values_in(const RowsArgs *a, u32 piece) {
    return min(a->piece_length, a->extent[0] - piece * a->piece_length);
}

// The piece's total, had it been taken about the row's centre. A piece that is wholly masked has none.
INLINE float recentred(Summary piece, u32 count, float centre) {
    if (KIND == ROWS_SOFT_MAX) return piece.centre == -INFINITY ? 0 : piece.total * exp(piece.centre - centre);
    if (KIND == ROWS_ARGMAX) return piece.centre == centre ? piece.total : 0;
    return piece.total + (KIND == ROWS_NORM ? (float)count * term(piece.centre, 0, centre) : 0);
}

INLINE Summary join_summaries(const RowsArgs *a, Env env, GLOBAL const Summary *pieces, u32 count) {
    Summary s = {CENTRED && CENTRE_BY == MAXIMUM ? -INFINITY : 0, 0};
    if (CENTRED) {
        for (u32 n = thread_index() % TEAM; n < count; n += TEAM)
            s.centre =
                combine(CENTRE_BY, s.centre, pieces[n].centre * (KIND == ROWS_NORM ? (float)values_in(a, n) : 1));
        s.centre = reduce_team(env, CENTRE_BY, 0, s.centre);
        if (KIND == ROWS_NORM) s.centre /= (float)a->extent[0];
    }
    for (u32 n = thread_index() % TEAM; n < count; n += TEAM)
        s.total = combine(TOTAL_BY, s.total, recentred(pieces[n], values_in(a, n), s.centre));
    s.total = reduce_team(env, TOTAL_BY, 1, s.total);
    return s;
}

INLINE StepOperands load_operands(const RowsArgs *a, Env env, Place place, u32 i) {
    StepOperands operands;
    place.i[0] = i;
    load_step_operands(env, a->steps, 0, place, &operands);
    return operands;
}

INLINE void store_result(const RowsArgs *a, Env env, Place place, u64 i, StepOperands operands, float v) {
    GLOBAL u8 *result = row_at(env, &a->result, place.i[1], place.i[2], place.i[3]) +
                        i * (DENSE ? shape_of(RESULT_FORMAT).bytes : a->result.stride[0]);
    if (RESULT_FORMAT == FORMAT_I64) *(GLOBAL i64 *)result = (i64)v;
    else store_dense(RESULT_FORMAT, result, apply_steps(a->steps, 0, &operands, v, 0));
}

// Loads that followed a store would wait for it, so the steps' operands are read along with the values.
INLINE void hold(const RowsArgs *a, Env env, Place place, u32 start, bool stores, Row *row, StepOperands *operands) {
    UNROLLED(n, HELD) row->held[n] = load_row_value(a, row, start, n);
    UNROLLED(n, stores ? HELD : 0) {
        if (start + n * TEAM < row->rest) operands[n] = load_operands(a, env, place, row->first + start + n * TEAM);
    }
}

INLINE void store_held(const RowsArgs *a, Env env, Place place, u32 start, const Row *row, const StepOperands *operands,
                       float centre, float factor) {
    FOR_THOSE(row->held, start, false,
              store_result(a, env, place, (u64)(row->first + start) + n * TEAM, operands[n],
                           factor * (KIND == ROWS_SOFT_MAX ? term(v, i, centre) : v - centre)))
}

INLINE void take_piece(const RowsArgs *a, Env env, u32 pass, u32 team) {
    const bool reads_values = pass != PASS_FINISH || !ONE_RESULT, stores = pass != PASS_SUMMARIZE && !ONE_RESULT;
    const u32 teams = pass != PASS_WHOLE && reads_values ? a->pieces : 1, piece = team % teams;
    const u32 start = piece * a->piece_length, count = pass == PASS_WHOLE ? a->extent[0] : values_in(a, piece);
    const Place place = row_place(team / teams, a->extent);
    const bool exists = place.i[3] < a->extent[3];
    Row row;
    row.first = start + thread_index() % TEAM;
    row.rest = exists && reads_values ? count - min(count, thread_index() % TEAM) : 0;
    row.values = element_at(env, &a->source, place) + row.first * a->source.stride[0];
    if (MASK_FORMAT) {
        row.mask = row_at(env, &a->mask, place.i[1], place.i[2] % a->mask_extent[2], place.i[3] % a->mask_extent[3]) +
                   (u64)row.first * shape_of(MASK_FORMAT).bytes;
        row.slope = alibi_slope(a->max_bias, place.i[2], a->extent[2]);
    }
    await_predecessor(env);
    StepOperands operands[HELD];
    hold(a, env, place, 0, stores, &row, operands);

    const float sink = SINKS ? ((GLOBAL const float *)at(env, a->sinks))[place.i[2]] : -INFINITY;
    GLOBAL Summary *pieces = (GLOBAL Summary *)at(env, a->summaries) + team / teams * a->pieces;
    const Summary s = pass == PASS_FINISH ? join_summaries(a, env, pieces, exists ? a->pieces : 0)
                                          : summarize(a, env, &row, count, sink);
    if (!stores) {
        if (!exists || row.first != start) return;
        if (pass == PASS_SUMMARIZE) pieces[piece] = s;
        else
            store_result(a, env, place, 0, load_operands(a, env, place, 0),
                         KIND == ROWS_MEAN ? s.total / (float)a->extent[0] : s.total);
        return;
    }
    const float factor = 1 / (KIND == ROWS_SOFT_MAX  ? s.total + (SINKS ? exp(sink - s.centre) : 0)
                              : KIND == ROWS_L2_NORM ? fmax(sqrt(s.total), a->parameter)
                                                     : sqrt(s.total / (float)a->extent[0] + a->parameter));
    store_held(a, env, place, 0, &row, operands, s.centre, factor);
    for (u32 later = HELD * TEAM; LONG && later < row.rest; later += HELD * TEAM) {
        hold(a, env, place, later, true, &row, operands);
        store_held(a, env, place, later, &row, operands, s.centre, factor);
    }
}

INLINE void run(const RowsArgs *a, Env env) {
    const u32 team = a->first_team + team_index();
    if (PASS != PASS_BOTH) take_piece(a, env, PASS, team);
    else if (team_index() < a->finishing) take_piece(a, env, PASS_FINISH, team);
    else take_piece(a, env, PASS_SUMMARIZE, team);
}

KERNEL(RowsArgs, run)
