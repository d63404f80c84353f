#include "random_graph.h"

#include "harness/compare.h"

#include <math.h>

enum { RECENT = 5, MATRICES = 3, HEADS = 2, EXPERTS = 4, USED = 2, MOST_SQUARINGS = 3 };

// From one binding to the next only one of these changes, often back to an earlier version, so that a plan cache meets
// graphs that are nearly or wholly the same as those it knows. The inputs always change.
typedef enum Aspect { TOKENS, OFFSETS, PARAMETERS, WEIGHT_CHOICE, WEIGHT_BYTES, ASPECTS } Aspect;
enum { VERSIONS = 5 };

// The most come first, since an allocator that grows its buffer makes Kiln drop every plan.
static const int lean_tokens[VERSIONS] = {9, 1, 3, 1, 1}, rich_tokens[VERSIONS] = {70, 1, 3, 7, 1};

// Every value is F32 and contiguous, with a row of one width for each token, so that any can meet any other.
typedef struct Maker {
    Graph *g;
    struct ggml_context *ctx;
    const Recipe *recipe;
    int versions[ASPECTS];
    Random choices, draws[ASPECTS]; // Of the present move.
    int64_t width, tokens, cells;
    Tensor *matrices[MATRICES], *experts[MATRICES], *merged, *router, *gain, *bias;
    Tensor *rows, *keys, *caches[2]; // State that is read as values, as a matrix, and by attention.
    Tensor *positions;
    Tensor *shared; // The latest input of a product.
    Tensor *values[MOVES + 1];
    bool read[MOVES + 1];
    int count, squarings;
} Maker;

static bool one_in(Maker *m, int count) { return random_below(&m->choices, count) == 0; }

static float parameter(Maker *m) { return random_between(&m->draws[PARAMETERS], 0.4F, 0.9F); }

static Tensor *any_of(Maker *m, Tensor **matrices) {
    return matrices[random_below(&m->draws[WEIGHT_CHOICE], MATRICES)];
}

// Mostly a recent one, so that chains form and addresses are reused.
static Tensor *value(Maker *m) {
    int age = one_in(m, 2) ? 0 : (int)random_below(&m->choices, RECENT);
    int index = age < m->count ? m->count - 1 - age : 0;
    m->read[index] = true;
    return m->values[index];
}

static Tensor *fresh(Maker *m) { return input(m->g, F32, DIMS(m->width, m->tokens)); }

// Each chain of elementwise steps is a kernel of its own, so in a lean graph a norm parts one step from the next.
static Tensor *step_operand(Maker *m) {
    Tensor *x = value(m);
    bool is_step = x->op == GGML_OP_ADD || x->op == GGML_OP_MUL || x->op == GGML_OP_SCALE || x->op == GGML_OP_GLU;
    return is_step && !m->recipe->rich ? ggml_rms_norm(m->ctx, x, 0.5F) : x;
}

// An op that writes one view of a tensor while it reads another has no defined result.
static Tensor *apart_from(Maker *m, Tensor *written) {
    Tensor *x = step_operand(m);
    return owner(x) == owner(written) ? fresh(m) : x;
}

// Windows are close enough to overlap in some steps and not in others.
static Tensor *window(Maker *m, Tensor *state) {
    size_t first = random_below(&m->draws[OFFSETS], 3);
    return ggml_view_2d(m->ctx, state, m->width, m->tokens, state->nb[1], first * state->nb[1]);
}

static Tensor *some_row(Maker *m, Tensor *x) {
    return ggml_view_1d(m->ctx, x, m->width, random_below(&m->draws[OFFSETS], m->tokens) * x->nb[1]);
}

static Tensor *sibling(Maker *m) { return ggml_mul_mat(m->ctx, any_of(m, m->matrices), m->shared); }

static Tensor *product(Maker *m) {
    m->shared = value(m);
    return sibling(m);
}

static Tensor *rms_norm(Maker *m) { return ggml_mul(m->ctx, ggml_rms_norm(m->ctx, value(m), parameter(m)), m->gain); }

static Tensor *normed_product(Maker *m) {
    m->shared = rms_norm(m);
    return sibling(m);
}

// The allocator may give away the gain's memory before a product that has absorbed the norm reads it.
static Tensor *computed_gain(Maker *m) {
    Tensor *gain = some_row(m, ggml_rms_norm(m->ctx, value(m), 0.01F));
    return ggml_mul(m->ctx, ggml_rms_norm(m->ctx, value(m), parameter(m)), gain);
}

static Tensor *sum(Maker *m) {
    Tensor *x = step_operand(m);
    return ggml_add(m->ctx, x, step_operand(m));
}

static Tensor *sum_in_place(Maker *m) {
    Tensor *x = step_operand(m);
    return ggml_add_inplace(m->ctx, x, apart_from(m, x));
}

static Tensor *read_rows(Maker *m) { return window(m, m->rows); }

// Later reads of the state have no edge to this.
static Tensor *write_rows(Maker *m) {
    Tensor *x = apart_from(m, m->rows);
    schedule(m->g, ggml_cpy(m->ctx, x, window(m, m->rows)));
    return read_rows(m);
}

static Tensor *overwrite(Maker *m) {
    Tensor *x = value(m);
    return ggml_cpy(m->ctx, apart_from(m, x), x);
}

static Tensor *bare_norm(Maker *m) {
    Tensor *x = value(m);
    return (one_in(m, 3) ? ggml_rms_norm_inplace : ggml_rms_norm)(m->ctx, x, parameter(m));
}

// The norm keeps gates that follow one another from growing without bound.
static Tensor *gate(Maker *m) {
    Tensor *n = rms_norm(m);
    if (one_in(m, 3)) {
        return ggml_swiglu(m->ctx, ggml_mul_mat(m->ctx, m->merged, n));
    }
    Tensor *x = ggml_mul_mat(m->ctx, any_of(m, m->matrices), n);
    return ggml_swiglu_split(m->ctx, x, ggml_mul_mat(m->ctx, any_of(m, m->matrices), n));
}

static Tensor *shuffle(Maker *m) {
    Tensor *x = ggml_transpose(m->ctx, ggml_reshape_3d(m->ctx, value(m), 16, m->width / 16, m->tokens));
    return ggml_cont_2d(m->ctx, x, m->width, m->tokens);
}

static void reverse(Tensor *result, const Tensor *x, int, int, void *) {
    for (int64_t i = 0; i < ggml_nelements(x); i++) {
        ((float *)result->data)[i] = ((const float *)x->data)[ggml_nelements(x) - 1 - i];
    }
}

// Only the CPU backend runs this op, so the scheduler splits the graph. It copies a tensor between backends just once,
// whatever writes to it later, so both ends of the op are new tensors.
static Tensor *detour(Maker *m) {
    Tensor *x = ggml_rms_norm(m->ctx, value(m), 0.5F);
    return ggml_rms_norm(m->ctx, ggml_map_custom1(m->ctx, x, reverse, 1, nullptr), 0.5F);
}

static Tensor *rotated(Maker *m, Tensor *x, float base) {
    int size = (int)m->width / HEADS;
    x = ggml_reshape_3d(m->ctx, x, size, HEADS, m->tokens);
    x = m->recipe->rich && one_in(m, 3) ? ggml_rms_norm(m->ctx, x, parameter(m)) : x;
    return ggml_rope_ext(m->ctx, x, m->positions, nullptr, size, GGML_ROPE_TYPE_NEOX, 4096, base, 1, 0, 1, 32, 1);
}

static Tensor *rope(Maker *m) {
    Tensor *x = value(m);
    return ggml_reshape_2d(m->ctx, rotated(m, x, 1e4F * parameter(m)), m->width, m->tokens);
}

static Tensor *write_cache(Maker *m, Tensor *cache, Tensor *x) {
    Tensor *cells = indices(m->g, I64, DIMS(m->tokens), m->cells);
    Tensor *written = ggml_set_rows(m->ctx, cache, ggml_reshape_2d(m->ctx, x, m->width, m->tokens), cells);
    schedule(m->g, written);
    return written;
}

// Through the write's own result, which is an edge, or past it.
static Tensor *read_cache(Maker *m, Tensor *written) {
    return ggml_cast(m->ctx, window(m, one_in(m, 2) ? written : written->view_src), F32);
}

// Another node may come between the writes and attention, which sees only some of the cells that they may write.
static Tensor *attend(Maker *m) {
    struct ggml_context *ctx = m->ctx;
    float base = 1e4F * parameter(m);
    bool projected = one_in(m, 2);
    Tensor *n = projected ? rms_norm(m) : nullptr, *x[3];
    for (int i = 0; i < 3; i++) {
        x[i] = projected ? ggml_mul_mat(ctx, m->matrices[i], n) : value(m);
    }
    Tensor *q = rotated(m, x[0], base);
    if (one_in(m, 2)) {
        schedule(m->g, q);
    }
    Tensor *keys = write_cache(m, m->caches[0], rotated(m, x[1], one_in(m, 4) ? 500 : base));
    Tensor *values = write_cache(m, m->caches[1], x[2]);
    if (one_in(m, 3)) {
        expect(m->g, one_in(m, 2) ? read_cache(m, one_in(m, 2) ? keys : values) : bare_norm(m));
    }
    int64_t first = random_below(&m->draws[OFFSETS], 2), count = m->cells - 1 - random_below(&m->draws[OFFSETS], 9);
    Tensor *cached[2];
    for (int i = 0; i < 2; i++) {
        size_t row = m->caches[i]->nb[1];
        cached[i] = ggml_view_3d(ctx, m->caches[i], q->ne[0], count, HEADS, row, row / HEADS, first * row);
    }
    Tensor *mask = within(m->g, input(m->g, F16, DIMS(count, m->tokens)), -8, 0);
    Tensor *y = ggml_flash_attn_ext(ctx, ggml_permute(ctx, q, 0, 2, 1, 3), cached[0], cached[1], mask,
                                    parameter(m) / (float)q->ne[0], 0, 0);
    return ggml_reshape_2d(ctx, y, m->width, m->tokens);
}

// The router only disturbs logits that lie far apart, so rounding cannot change the choice.
static Tensor *mix_experts(Maker *m) {
    struct ggml_context *ctx = m->ctx;
    Tensor *n = rms_norm(m), *logits = ggml_mul_mat(ctx, m->router, n);
    Tensor *scores = ggml_soft_max(ctx, ggml_add(ctx, logits, indices(m->g, F32, logits->ne, EXPERTS)));
    Tensor *ids = ggml_argsort_top_k(ctx, scores, USED);
    Tensor *w = ggml_get_rows(ctx, ggml_reshape_3d(ctx, scores, 1, EXPERTS, m->tokens), ids);
    w = ggml_reshape_2d(ctx, w, USED, m->tokens);
    w = ggml_div(ctx, w, ggml_clamp(ctx, ggml_sum_rows(ctx, w), 0, parameter(m) + 0.3F));
    w = ggml_scale(ctx, ggml_reshape_3d(ctx, w, 1, USED, m->tokens), parameter(m));
    if (!one_in(m, 4)) {
        schedule(m->g, w);
    }
    n = ggml_reshape_3d(ctx, n, m->width, 1, m->tokens);
    Tensor *x = ggml_mul_mat_id(ctx, any_of(m, m->experts), n, ids);
    x = ggml_swiglu_split(ctx, x, ggml_mul_mat_id(ctx, any_of(m, m->experts), n, ids));
    x = ggml_mul(ctx, ggml_mul_mat_id(ctx, any_of(m, m->experts), x, ids), w);
    Tensor *slots[USED];
    for (int i = 0; i < USED; i++) {
        slots[i] = ggml_view_2d(ctx, x, m->width, m->tokens, x->nb[2], i * x->nb[1]);
    }
    Tensor *y = ggml_add(ctx, slots[0], slots[1]);
    return one_in(m, 2) ? y : ggml_add(ctx, y, step_operand(m));
}

static Tensor *scale(Maker *m) {
    Tensor *x = value(m);
    return (one_in(m, 3) ? ggml_scale_inplace : ggml_scale)(m->ctx, x, parameter(m));
}

static Tensor *layer_norm(Maker *m) {
    return ggml_add(m->ctx, ggml_mul(m->ctx, ggml_norm(m->ctx, value(m), parameter(m)), m->gain), m->bias);
}

static Tensor *softmax(Maker *m) {
    return ggml_scale(m->ctx, ggml_soft_max_ext(m->ctx, value(m), nullptr, parameter(m) / 4, 0), (float)m->width / 2);
}

// The other operand is independent, since values that cancel would leave only their errors.
static Tensor *difference(Maker *m) { return ggml_sub(m->ctx, fresh(m), value(m)); }

// A row of a value; in a rich graph also its first column, or half its first row.
static Tensor *broadcast(Maker *m) {
    Tensor *x = step_operand(m);
    Tensor *y = step_operand(m);
    return ggml_add(m->ctx, x,
                    !m->recipe->rich || one_in(m, 2) ? some_row(m, y)
                    : one_in(m, 2)                   ? ggml_view_2d(m->ctx, y, 1, m->tokens, y->nb[1], 0)
                                                     : ggml_view_1d(m->ctx, y, m->width / 2, 0));
}

static Tensor *through_halves(Maker *m) { return ggml_cast(m->ctx, ggml_cast(m->ctx, value(m), F16), F32); }

// The product's matrix has just been written, and no edge says so.
static Tensor *multiply_by_state(Maker *m) {
    Tensor *x = ggml_scale(m->ctx, value(m), neutral_amplitude(m->width) / 2);
    schedule(m->g, ggml_cpy(m->ctx, x, window(m, m->keys)));
    return ggml_mul_mat(m->ctx, m->keys, value(m));
}

typedef Tensor *(*Move)(Maker *m);

// clang-format off
static const Move moves[] = {
    product, product, sibling, normed_product, rms_norm, computed_gain, bare_norm, sum, sum_in_place, broadcast,
    read_rows, write_rows, overwrite, gate, shuffle, detour, rope, attend, mix_experts,
    // Only in rich graphs.
    scale, layer_norm, softmax, difference, through_halves, multiply_by_state,
};
// clang-format on
enum { RICH_MOVES = 6 };

// A move that multiplies two values doubles their error, so a graph has only a few.
static Move choose_move(Maker *m) {
    Move move = moves[random_below(&m->choices, (int64_t)COUNT(moves) - (m->recipe->rich ? 0 : RICH_MOVES))];
    bool squares = move == gate || move == mix_experts || move == computed_gain;
    return squares && ++m->squarings > MOST_SQUARINGS ? product : move;
}

static Tensor *state(Maker *m, Type type, int64_t rows, float amplitude) {
    Tensor *t = kept(m->g, STATE, type, DIMS(m->width, rows), 0, 0);
    expect(m->g, t);
    return within(m->g, t, -amplitude, amplitude);
}

static void add_leaves(Maker *m) {
    Type type = m->recipe->type;
    float amplitude = neutral_amplitude(m->width);
    for (int i = 0; i < MATRICES; i++) {
        m->matrices[i] = matrix(m->g, type, m->width, m->width);
        m->experts[i] = kept(m->g, WEIGHT, type, DIMS(m->width, m->width, EXPERTS), -amplitude, amplitude);
        // The scheduler reuses its placement for a graph of the same size, so leaves must keep their order.
        schedule(m->g, m->matrices[i]);
        schedule(m->g, m->experts[i]);
    }
    m->merged = matrix(m->g, type, m->width, 2 * m->width);
    m->router = kept(m->g, WEIGHT, F32, DIMS(m->width, EXPERTS), -amplitude / 25, amplitude / 25);
    m->gain = kept(m->g, WEIGHT, F32, DIMS(m->width), 1, 3);
    m->bias = bias(m->g, m->width);
    m->rows = state(m, F32, m->cells, 1);
    m->caches[0] = state(m, F16, m->cells, 1);
    m->caches[1] = state(m, F16, m->cells, 1);
    m->keys = m->recipe->rich ? state(m, type == F32 || type == F16 ? type : Q8_0, m->width, amplitude) : nullptr;
    m->positions = within(m->g, input(m->g, I32, DIMS(m->tokens)), 0, 50);
    m->shared = m->values[m->count++] = fresh(m);
}

// Kiln has probably repacked this matrix, and has plans that read it.
static void rewrite_a_weight(Graph *g) {
    Kept *entry = &g->kept[random_below(&g->random, 2 * (int64_t)MATRICES)];
    float amplitude = neutral_amplitude(entry->host.ne[0]);
    fill_random(&entry->host, &g->random, -amplitude, amplitude);
    upload(&entry->device, entry->host.data);
}

// Neighbouring seeds would give a linear generator like first draws.
static Random stream(const Recipe *recipe, int move, int purpose) {
    uint64_t state = ((uint64_t)recipe->seed << 32 | (uint64_t)move << 16 | (uint64_t)purpose) * 0x9e3779b97f4a7c15U;
    return (Random){(state ^ state >> 29) * 0xbf58476d1ce4e5b9U};
}

static void bind(Maker *m) {
    Random history = stream(m->recipe, MOVES + 1, 0);
    for (int binding = 0, step = 0; step <= m->g->step; binding++) {
        Aspect aspect = binding % 4 == 1 ? TOKENS : (Aspect)random_below(&history, ASPECTS);
        m->versions[aspect] = binding ? (int)random_below(&history, VERSIONS) : 0;
        m->g->prepare = aspect == WEIGHT_BYTES && m->versions[aspect] < 2 ? rewrite_a_weight : nullptr;
        step += !(m->recipe->omitted_bindings >> binding & 1);
    }
    m->tokens = (m->recipe->rich ? rich_tokens : lean_tokens)[m->versions[TOKENS]];
}

// A version touches only some of the moves.
static void begin_move(Maker *m, int move) {
    m->choices = stream(m->recipe, move, 0);
    for (int aspect = 0; aspect < ASPECTS; aspect++) {
        int first = 1 + aspect * VERSIONS;
        m->draws[aspect] = stream(m->recipe, move, first + m->versions[aspect]);
        if (random_below(&m->draws[aspect], 1 + m->versions[aspect]) != 0) {
            m->draws[aspect] = stream(m->recipe, move, first);
            random_below(&m->draws[aspect], 1);
        }
    }
}

void build_random(Graph *g, const void *recipe) {
    const Recipe *p = recipe;
    Maker m = {g, g->ctx, p, .width = p->rich ? 256 : 64, .cells = p->rich ? 80 : 16};
    bool observed[MOVES + 1] = {false}, made[MOVES + 1] = {false};
    bind(&m);
    add_leaves(&m);
    for (int i = 1; i <= MOVES; i++) {
        begin_move(&m, i);
        Move move = choose_move(&m);
        bool early = !one_in(&m, 4);
        observed[i] = one_in(&m, 10);
        made[i] = !(p->omitted_moves >> (i - 1) & 1);
        m.values[i] = made[i] ? move(&m) : m.values[i - 1];
        m.count++;
        // A value that is not scheduled now is computed just before its first reader, after writes that came between.
        if (made[i] && early) {
            schedule(g, m.values[i]);
        }
    }
    for (int i = MOVES; i > 0; i--) {
        m.read[i - 1] |= !made[i] && m.read[i];
    }
    for (int i = 1; i <= MOVES; i++) {
        if (made[i] && (!m.read[i] || observed[i])) {
            expect(g, m.values[i]);
        }
    }
    if (p->seed % 2) {
        end_with_filler(g);
    }
}
