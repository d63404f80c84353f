#include "check/reference.h"

#include <math.h>

#include "args/balance.h"

#define LONGEST_ROW 8192
#define FOR(i, count) for (u64 i = 0; (i) < (count); (i)++)

// One row of a node's result.
typedef struct {
    const Sheet *sheet;
    const Node *node;
    const View *sources;
    u64 length, i1, i2, i3;
    double *out;
} Row;

static double at(const Row *r, int source, u64 i0, u64 i1, u64 i2) {
    return value_at(r->sheet, &r->sources[source], i0, i1, i2, r->i3);
}

static double own(const Row *r, int source, u64 i) { return at(r, source, i, r->i1, r->i2); }

// Of a row of the first source and one of the second.
static double dot(const Row *r, u64 a1, u64 a2, u64 b1, u64 b2) {
    double sum = 0;
    FOR(k, r->sources[0].extent[0]) sum += at(r, 0, k, a1, a2) * at(r, 1, k, b1, b2);
    return sum;
}

static void scale_to_one(double *v, u64 count, u64 stride) {
    double total = 0;
    FOR(i, count) total += v[i * stride];
    FOR(i, count) v[i * stride] /= total;
}

static double sum_over(const Row *r, u64 count, double (*term)(const Row *, u64 i, u64 k), u64 i) {
    double sum = 0;
    FOR(k, count) sum += term(r, i, k);
    return sum;
}

static double element(const Row *r, u64, u64 k) { return own(r, 0, k); }
static double outer_term(const Row *r, u64 i, u64 k) { return at(r, 0, i, k, 0) * at(r, 1, r->i1, k, 0); }
static double tap(const Row *r, u64 i, u64 k) { return at(r, 0, r->i1 + k, i, r->i2) * at(r, 1, k, i, 0); }
static double mixed(const Row *r, u64 i, u64 k) { return __builtin_parityll(i & k) ? -own(r, 0, k) : own(r, 0, k); }
static double head_score(const Row *r, u64 i, u64 k) { return fmax(dot(r, k, r->i1, 0, i), 0) * own(r, 2, k); }

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double mixed_stream(const Row *r, u64 i, u64 k) { return at(r, 1, i, k, r->i2) * at(r, 3, r->i1, k, r->i2); }

static double weighed_stream(const Row *r, u64 i, u64 k) {
    const double gate = float_parameter(r->node, 0) * sigmoid(at(r, 1, i, k, r->i1));
    return at(r, 0, i, k, r->i1) * (r->node->parameters[1] ? gate : at(r, 1, k, r->i1, 0));
}

static double new_stream(const Row *r, u64 i) {
    const double old = r->sources[3].format ? sum_over(r, r->sources[1].extent[1], mixed_stream, i) : own(r, 1, i);
    return old + at(r, 0, i, r->i2, 0) * at(r, 2, r->i1, r->i2, 0);
}

// The words are the stride, the channels and the padding.
static double folded_column(const Row *r, u64 i, u64 k) {
    const i32 *words = r->node->parameters;
    const u64 taps = r->sources[0].extent[0] / words[1], n = i + words[2] - k * words[0];
    return n < taps ? at(r, 0, r->i1 * taps + n, k, 0) : 0;
}

static double clamped_gate(double x, double y, double limit) {
    return fmin(x, limit) * sigmoid(fmin(x, limit)) * copysign(fmin(fabs(y), limit), y);
}

static double rotated(const Row *r, u64 i) {
    const double angle =
        at(r, 1, r->i2, 0, 0) * pow(float_parameter(r->node, 5), -(double)(i & ~1u) / (double)r->length);
    return own(r, 0, i) * cos(angle) + own(r, 0, i ^ 1) * sin(i % 2 ? angle : -angle);
}

// For ops whose elements do not depend on one another.
static double value_of(const Row *r, u64 i) {
    const View *x = r->sources;
    switch (r->node->op) {
    case OP_ADD: return own(r, 0, i) + own(r, 1, i);
    case OP_MUL: return own(r, 0, i) * own(r, 1, i);
    case OP_TANH: return tanh(own(r, 0, i));
    case OP_SWIGLU: return clamped_gate(own(r, 0, i), own(r, 1, i), INFINITY);
    case OP_SWIGLU_CLAMP: return clamped_gate(own(r, 0, i), own(r, 1, i), float_parameter(r->node, 1));
    case OP_SIGMOID_BACK: return own(r, 0, i) * sigmoid(own(r, 1, i)) * (1 - sigmoid(own(r, 1, i)));
    case OP_EXP: return exp(own(r, 0, i));
    case OP_DSV4_HC_PRE: return sum_over(r, x->extent[1], weighed_stream, i);
    case OP_DSV4_HC_POST: return new_stream(r, i);
    case OP_COL2IM_1D: return sum_over(r, x->extent[1], folded_column, i);
    case OP_GET_ROWS: return at(r, 0, i, (u64)at(r, 1, r->i1, 0, 0), 0);
    case OP_CONCAT: return i < x->extent[0] ? own(r, 0, i) : own(r, 1, i - x->extent[0]);
    case OP_SUM: return sum_over(r, x->extent[0], element, i);
    case OP_CUMSUM: return (i ? r->out[i - 1] : 0) + own(r, 0, i);
    case OP_SSM_CONV: return sum_over(r, x[1].extent[0], tap, i);
    case OP_HADAMARD: return sum_over(r, r->length, mixed, i) / sqrt((double)r->length);
    case OP_LIGHTNING_INDEXER: return sum_over(r, x->extent[1], head_score, i) + own(r, 3, i);
    case OP_ROPE: return rotated(r, i);
    case OP_OUT_PROD: return sum_over(r, x->extent[1], outer_term, i);
    case OP_MUL_MAT: return dot(r, i, 0, r->i1, 0);
    case OP_MUL_MAT_ID: return dot(r, i, (u64)at(r, 2, r->i1, r->i2, 0), r->i1, r->i2);
    default: return own(r, 0, i);
    }
}

static void rms_norm(const Row *r) {
    double squares = 0;
    FOR(i, r->length) squares += pow(own(r, 0, i), 2);
    FOR(i, r->length) r->out[i] = own(r, 0, i) / sqrt(squares / (double)r->length + float_parameter(r->node, 0));
}

static void soft_max(const Row *r) {
    FOR(i, r->length) r->out[i] = exp(own(r, 0, i) * float_parameter(r->node, 0));
    scale_to_one(r->out, r->length, 1);
}

static void soft_max_back(const Row *r) {
    const double along = dot(r, r->i1, r->i2, r->i1, r->i2);
    FOR(i, r->length) r->out[i] = (own(r, 0, i) - along) * own(r, 1, i) * float_parameter(r->node, 0);
}

static void argsort(const Row *r) {
    FOR(i, r->length) {
        u64 rank = 0;
        FOR(k, r->length) rank += own(r, 0, k) < own(r, 0, i) || (own(r, 0, k) == own(r, 0, i) && k < i);
        r->out[rank] = (double)i;
    }
}

static void reveal(const Row *r, double cell) {
    if (cell < (double)r->length) r->out[(u64)cell] = own(r, 0, (u64)cell);
}

// With scores and blocks, or with neither.
static void picked_cells(const Row *r) {
    enum { PICKS = 1, SCORES, BLOCKS, EXTRAS };
    const View *blocks = &r->sources[BLOCKS];
    FOR(i, r->length) r->out[i] = -INFINITY;
    FOR(n, r->sources[EXTRAS].extent[0]) reveal(r, own(r, EXTRAS, n));
    FOR(n, r->sources[PICKS].extent[0]) {
        const u64 pick = (u64)own(r, PICKS, n);
        if (!blocks->format) reveal(r, (double)pick);
        else if (pick < blocks->extent[1] && isfinite(own(r, SCORES, pick)))
            FOR(k, blocks->extent[0]) reveal(r, at(r, BLOCKS, k, pick, 0));
    }
}

// Earlier rows of the result are known by now.
static void solve(const Row *r) {
    FOR(i, r->length) {
        double rest = own(r, 1, i);
        FOR(k, r->i1) rest -= own(r, 0, k) * value_at(r->sheet, &r->node->result, i, k, r->i2, r->i3);
        r->out[i] = rest / own(r, 0, r->i1);
    }
}

static void balance(const Row *r) {
    double m[MIXTURE_SIZE];
    FOR(n, (u64)MIXTURE_SIZE) {
        const u64 i = (u64)MIXTURE_RUN * STREAMS + n;
        m[n] = exp(at(r, 0, i, r->i2, 0) * at(r, 1, MIXTURE_RUN, 0, 0) + at(r, 2, i, 0, 0));
    }
    FOR(round, (u64)r->node->parameters[1]) {
        FOR(n, STREAMS) scale_to_one(m + n * STREAMS, STREAMS, 1);
        FOR(n, STREAMS) scale_to_one(m + n, STREAMS, STREAMS);
    }
    FOR(i, STREAMS) r->out[i] = m[r->i1 * STREAMS + i];
}

// For one head. The rows are the tokens' answers, and then the last state.
static void linear_attention(const Row *r) {
    enum { KEY, VALUE, QUERY, GATE, STATE };
    const u64 tokens = r->sources[KEY].extent[2];
    FOR(i, r->length) {
        r->out[i] = 0;
        FOR(k, r->length) {
            double state = at(r, STATE, k * r->length + i, 0, 0);
            FOR(t, smaller(r->i1 + 1, tokens))
            state = state * at(r, GATE, k, 0, t) + at(r, KEY, k, 0, t) * at(r, VALUE, i, 0, t);
            if (r->i1 < tokens) r->out[i] += state * at(r, QUERY, k, 0, r->i1) * float_parameter(r->node, 0);
            else if (k == r->i1 - tokens) r->out[i] = state;
        }
    }
}

static void attention(const Row *r) {
    const u64 token = r->i2, keys = r->sources[1].extent[1],
              key_head = r->i1 / (r->sources[0].extent[2] / r->sources[1].extent[2]);
    double weights[LONGEST_ROW];
    FOR(k, keys)
    weights[k] = exp(dot(r, token, r->i1, k, key_head) * float_parameter(r->node, 0) + at(r, 3, k, token, 0));
    scale_to_one(weights, keys, 1);
    FOR(i, r->length) {
        r->out[i] = 0;
        FOR(k, keys) r->out[i] += weights[k] * at(r, 2, i, k, key_head);
    }
}

static void (*const WHOLE_ROWS[OP_COUNT])(const Row *) = {
    [OP_RMS_NORM] = rms_norm,           [OP_SOFT_MAX] = soft_max,
    [OP_SOFT_MAX_BACK] = soft_max_back, [OP_ARGSORT] = argsort,
    [OP_TOP_K_MASK] = picked_cells,     [OP_SOLVE_TRI] = solve,
    [OP_DSV4_HC_COMB] = balance,        [OP_GATED_LINEAR_ATTN] = linear_attention,
    [OP_FLASH_ATTN_EXT] = attention};

void compute_reference(Sheet *s) {
    double out[LONGEST_ROW];
    for (const Node *node = s->nodes.items; node < s->nodes.items + s->nodes.count; node++) {
        const u64 *e = node->result.extent;
        FOR(n, view_rows(&node->result)) {
            const Row r = {s, node, node->sources, e[0], n % e[1], n / e[1] % e[2], n / e[1] / e[2], out};
            if (WHOLE_ROWS[node->op]) WHOLE_ROWS[node->op](&r);
            else FOR(i, r.length) out[i] = value_of(&r, i);
            FOR(i, r.length) set_value(s, &node->result, i, r.i1, r.i2, r.i3, out[i]);
        }
    }
}
