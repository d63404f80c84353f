#include "check/cases.h"

#include <math.h>
#include <stdio.h>

#include "check/decode.h"

// Products round their inputs to 8 bits, and attention to halves.
#define EXACT 1e-9
#define HALVES 1e-5
#define BYTES 5e-4

#define FLOATS(...) sheet_tensor(s, FORMAT_F32, EXTENTS(__VA_ARGS__))

static View like(Sheet *s, View v) { return FLOATS(v.extent[0], v.extent[1], v.extent[2], v.extent[3]); }

// Within a row they differ.
static View indices(Sheet *s, u64 count, u64 rows, u64 limit) {
    const View v = sheet_tensor(s, FORMAT_I32, EXTENTS(count, rows));
    for (u64 row = 0; row < rows; row++)
        for (u64 i = 0, first = random_word(&s->random) >> 8; i < count; i++)
            set_value(s, &v, i, row, 0, 0, (double)((first + 3 * i) % limit));
    return v;
}

static View product(Sheet *s, View weights, View x) {
    return NODE(s, MUL_MAT, FLOATS(weights.extent[1], x.extent[1]), weights, x);
}

static View rms_norm(Sheet *s, View x) {
    const View normed = NODE(s, RMS_NORM, like(s, x), x);
    set_float_parameter(s, 0, 1e-5f);
    return normed;
}

static void elementwise(Sheet *s, Format format) {
    const View x = FLOATS(333, 7, 2), sum = NODE(s, ADD, like(s, x), x, FLOATS(333));
    const View bent = NODE(s, TANH, like(s, x), sum), gated = NODE(s, SWIGLU, like(s, x), bent, like(s, x));
    NODE(s, CPY, sheet_tensor(s, format, EXTENTS(333, 7, 2)), gated);
}

static void rows(Sheet *s, Format format) {
    rms_norm(s, sheet_tensor(s, format, EXTENTS(4100, 3)));
    NODE(s, SOFT_MAX, FLOATS(100, 9), FLOATS(100, 9));
    set_float_parameter(s, 0, 3);
}

static void reductions(Sheet *s, Format format) {
    NODE(s, SUM, FLOATS(1), sheet_tensor(s, format, EXTENTS(1000)));
    NODE(s, OUT_PROD, FLOATS(33, 9), FLOATS(33, 21), FLOATS(9, 21));
    NODE(s, CUMSUM, FLOATS(5000, 2), FLOATS(5000, 2));
    NODE(s, SOFT_MAX_BACK, FLOATS(700, 3), FLOATS(700, 3), FLOATS(700, 3));
    set_float_parameter(s, 0, 1);
}

static void sort(Sheet *s, Format format) {
    NODE(s, ARGSORT, sheet_tensor(s, FORMAT_I32, EXTENTS(300, 3)), sheet_tensor(s, format, EXTENTS(300, 3)));
}

static void windows(Sheet *s, Format format) {
    NODE(s, SSM_CONV, FLOATS(70, 9, 2), sheet_tensor(s, format, EXTENTS(12, 70, 2)), FLOATS(4, 70));
    NODE(s, COL2IM_1D, FLOATS(19, 3), FLOATS(15, 9));
    set_parameter(s, 0, 2), set_parameter(s, 1, 3), set_parameter(s, 2, 1);
    NODE(s, CONCAT, FLOATS(100, 5), FLOATS(33, 5), FLOATS(67, 5));
}

static void recurrence(Sheet *s, Format format) {
    const View state = sheet_tensor(s, format, EXTENTS(4096)), keys = FLOATS(64, 1, 5);
    NODE(s, GATED_LINEAR_ATTN, FLOATS(64, 5 + 64), keys, like(s, keys), like(s, keys), like(s, keys), state);
    set_float_parameter(s, 0, 0.5f);
}

static void iterations(Sheet *s, Format format) {
    const View triangle = sheet_tensor(s, format, EXTENTS(40, 40));
    for (u64 i = 0; i < 40; i++) set_value(s, &triangle, i, i, 0, 0, 8);
    NODE(s, SOLVE_TRI, FLOATS(6, 40), triangle, FLOATS(6, 40));
    NODE(s, DSV4_HC_COMB, FLOATS(4, 4, 11), FLOATS(24, 11), FLOATS(3), FLOATS(24));
    set_parameter(s, 1, 5);
}

static void indexer(Sheet *s, Format format) {
    NODE(s, LIGHTNING_INDEXER, FLOATS(150, 3), FLOATS(64, 8, 3), sheet_tensor(s, format, EXTENTS(64, 1, 150)),
         FLOATS(8, 3), sheet_tensor(s, FORMAT_F16, EXTENTS(150, 3)));
}

static void streams(Sheet *s, Format format) {
    const View x = sheet_tensor(s, format, EXTENTS(70, 4, 3));
    NODE(s, DSV4_HC_PRE, FLOATS(70, 3), x, FLOATS(4, 3));
    NODE(s, DSV4_HC_PRE, FLOATS(70, 3), x, like(s, x));
    set_float_parameter(s, 0, 0.25f), set_parameter(s, 1, true);
    NODE(s, DSV4_HC_POST, like(s, x), FLOATS(70, 3), x, FLOATS(4, 3), FLOATS(4, 4, 3));
    NODE(s, DSV4_HC_POST, like(s, x), FLOATS(70, 3), x, FLOATS(4, 3));
}

static void gates(Sheet *s, Format format) {
    const View x = sheet_tensor(s, format, EXTENTS(333, 2)), slope = NODE(s, SIGMOID_BACK, like(s, x), x, like(s, x));
    NODE(s, SWIGLU_CLAMP, like(s, x), like(s, x), slope);
    set_float_parameter(s, 1, 0.125f);
}

// Some picks and cells are out of range, and every third score is minus infinity. EXP makes the hidden cells finite.
static void picks(Sheet *s, Format format) {
    const View mask = sheet_tensor(s, format, EXTENTS(500, 3)), scores = FLOATS(60, 6);
    for (u64 n = 0; n < view_elements(&scores); n += 3) set_value(s, &scores, n % 60, n / 60, 0, 0, -INFINITY);
    const View cells = NODE(s, TOP_K_MASK, FLOATS(500, 6), mask, indices(s, 300, 6, 550));
    const View blocks = NODE(s, TOP_K_MASK, FLOATS(500, 6), mask, indices(s, 20, 6, 70), scores, indices(s, 4, 60, 550),
                             indices(s, 5, 6, 550));
    NODE(s, EXP, like(s, cells), cells), NODE(s, EXP, like(s, blocks), blocks);
}

static void rotations(Sheet *s, Format format) {
    enum { DIMENSIONS = 1, BASE = 5, FREQUENCY_SCALE, MAGNITUDE = 8 };
    NODE(s, ROPE, FLOATS(128, 4, 6), sheet_tensor(s, format, EXTENTS(128, 4, 6)), indices(s, 6, 1, 100));
    set_parameter(s, DIMENSIONS, 128);
    set_float_parameter(s, BASE, 10000), set_float_parameter(s, FREQUENCY_SCALE, 1);
    set_float_parameter(s, MAGNITUDE, 1);
    NODE(s, HADAMARD, FLOATS(128, 10), FLOATS(128, 10));
}

// One token and a prompt, each at the end of a causal mask.
static void attention(Sheet *s, Format format) {
    enum { SIZE = 128, KEYS = 512, SEEN = 400 };
    for (u64 tokens = 1; tokens <= 40; tokens += 39) {
        const View mask = sheet_tensor(s, FORMAT_F16, EXTENTS(KEYS, tokens));
        for (u64 n = 0; n < KEYS * tokens; n++)
            set_value(s, &mask, n % KEYS, n / KEYS, 0, 0, n % KEYS > SEEN + n / KEYS ? -INFINITY : 0);
        const View keys = sheet_tensor(s, format, EXTENTS(SIZE, KEYS, 2)),
                   values = sheet_tensor(s, format, EXTENTS(SIZE, KEYS, 2));
        NODE(s, FLASH_ATTN_EXT, FLOATS(SIZE, 4, tokens), FLOATS(SIZE, tokens, 4), keys, values, mask);
        set_float_parameter(s, 0, 0.5f);
    }
}

static void feed_forward(Sheet *s, Format format) {
    const View gate = sheet_tensor(s, format, EXTENTS(512, 256)), up = sheet_tensor(s, format, EXTENTS(512, 256)),
               down = sheet_tensor(s, format, EXTENTS(256, 512));
    for (u64 tokens = 1; tokens <= 40; tokens += 39) {
        const View x = FLOATS(512, tokens), normed = rms_norm(s, x);
        const View input = NODE(s, MUL, like(s, x), normed, FLOATS(512));
        const View first = product(s, gate, input), second = product(s, up, input);
        const View change = product(s, down, NODE(s, SWIGLU, like(s, first), first, second));
        NODE(s, ADD, like(s, x), change, x);
    }
}

static void experts(Sheet *s, Format format) {
    const View weights = sheet_tensor(s, format, EXTENTS(512, 48, 8));
    for (u64 tokens = 1; tokens <= 40; tokens += 39)
        NODE(s, MUL_MAT_ID, FLOATS(48, 2, tokens), weights, FLOATS(512, 1, tokens), indices(s, 2, tokens, 8));
}

// Repacked weights by one token, a few and a prompt; and a row lookup, which keeps the file's layout.
static void weights_in(Sheet *s, Format format) {
    const View weights = sheet_tensor(s, format, EXTENTS(768, 80));
    static const u64 COLUMNS[] = {1, 4, 40};
    for (size_t i = 0; i < COUNT_OF(COLUMNS); i++) product(s, weights, FLOATS(768, COLUMNS[i]));
    NODE(s, GET_ROWS, FLOATS(256, 5), sheet_tensor(s, format, EXTENTS(256, 16)), indices(s, 5, 1, 16));
}

static const Case CASES[] = {
    {"op/elementwise", elementwise, FORMAT_F16, 1, HALVES},
    {"op/rows", rows, FORMAT_F32, 1, EXACT},
    {"op/reductions", reductions, FORMAT_F32, 1, EXACT},
    {"op/sort", sort, FORMAT_F32, 1, 0},
    {"op/windows", windows, FORMAT_F32, 1, EXACT},
    {"op/recurrence", recurrence, FORMAT_F32, 1, EXACT},
    {"op/iterations", iterations, FORMAT_F32, 1, EXACT},
    {"op/indexer", indexer, FORMAT_F16, 1, HALVES},
    {"op/streams", streams, FORMAT_F32, 1, EXACT},
    {"op/gates", gates, FORMAT_F32, 1, EXACT},
    {"op/picks", picks, FORMAT_F32, 1, EXACT},
    {"op/rotations", rotations, FORMAT_F32, 1, EXACT},
    {"op/replay", reductions, FORMAT_F32, 8, EXACT},
    {"attention/F16", attention, FORMAT_F16, 1, HALVES},
    {"attention/Q8_0", attention, FORMAT_Q8_0, 1, HALVES},
    {"layer/feed-forward", feed_forward, FORMAT_Q4_K, 1, BYTES},
    {"layer/experts", experts, FORMAT_Q4_K, 1, BYTES},
};

bool case_at(size_t index, Case *found) {
    if (index < COUNT_OF(CASES)) return *found = CASES[index], true;
    index -= COUNT_OF(CASES);
    for (Format format = 0; format < FORMAT_COUNT; format++) {
        if (!(is_float_format(format) || is_block_format(format)) || index--) continue;
        *found = (Case){"", weights_in, format, 1,
                        is_block_format(format) ? BYTES
                        : format == FORMAT_F32  ? EXACT
                                                : HALVES};
        snprintf(found->name, sizeof found->name, "format/%s", format_name(format));
        return true;
    }
    return false;
}
