// Seeded random graphs, to find the fusion that is illegal for a graph that nobody thought of. A case's name ends in
// its seed, which alone decides the nodes. Token counts, offsets, parameters and inputs change with each step.
#include "cases.h"

// One width lets any value meet any other, and lets kernel variants repeat.
enum { WIDTH = 128, MOVES = 20, RECENT = 5, MATRICES = 3, QUICK_GRAPHS = 6, LARGE_GRAPHS = 300 };

static const int token_counts[] = {1, 1, 3, 4, 1, 40, 7, 70};

typedef struct Recipe {
    int seed;
    Type type;
    bool plain; // Only the moves that share the most kernels.
} Recipe;

// Every value is F32 and contiguous, with a row for each token.
typedef struct Maker {
    Graph *g;
    struct ggml_context *ctx;
    Random choices;
    int64_t tokens;
    Tensor *matrices[MATRICES], *merged, *gain, *bias;
    Tensor *rows, *keys; // Caches: the first is read as values, the second as a matrix.
    Tensor *shared;      // The latest input of a product.
    Tensor *values[MOVES + 1];
    bool read[MOVES + 1];
    int count;
} Maker;

static bool one_in(Maker *m, int count) { return random_below(&m->choices, count) == 0; }

static float parameter(Maker *m) { return random_between(&m->g->random, 0.4F, 0.9F); }

// Mostly a recent one, so that chains form and addresses are reused.
static Tensor *value(Maker *m) {
    int age = one_in(m, 2) ? 0 : (int)random_below(&m->choices, m->count < RECENT ? m->count : RECENT);
    m->read[m->count - 1 - age] = true;
    return m->values[m->count - 1 - age];
}

static Tensor *fresh(Maker *m) { return input(m->g, F32, DIMS(WIDTH, m->tokens)); }

// An op that writes one view of a tensor while it reads another has no defined result.
static Tensor *value_apart_from(Maker *m, Tensor *written) {
    Tensor *x = value(m);
    return owner(x) == owner(written) ? fresh(m) : x;
}

// Windows are close enough to overlap in some steps and not in others.
static Tensor *window(Maker *m, Tensor *cache) {
    size_t first = random_below(&m->g->random, 3);
    return ggml_view_2d(m->ctx, cache, WIDTH, m->tokens, cache->nb[1], first * cache->nb[1]);
}

static Tensor *sibling(Maker *m) {
    return ggml_mul_mat(m->ctx, m->matrices[random_below(&m->choices, MATRICES)], m->shared);
}

static Tensor *product(Maker *m) {
    m->shared = value(m);
    return sibling(m);
}

static Tensor *rms_norm(Maker *m) { return ggml_mul(m->ctx, ggml_rms_norm(m->ctx, value(m), parameter(m)), m->gain); }

static Tensor *sum(Maker *m) {
    Tensor *x = value(m);
    return ggml_add(m->ctx, x, value(m));
}

static Tensor *sum_in_place(Maker *m) {
    Tensor *x = value(m);
    return ggml_add_inplace(m->ctx, x, value_apart_from(m, x));
}

static Tensor *read_rows(Maker *m) { return window(m, m->rows); }

// Later reads of the cache have no edge to this.
static Tensor *write_rows(Maker *m) {
    schedule(m->g, ggml_cpy(m->ctx, value_apart_from(m, m->rows), window(m, m->rows)));
    return read_rows(m);
}

static Tensor *overwrite(Maker *m) {
    Tensor *x = value(m);
    return ggml_cpy(m->ctx, value_apart_from(m, x), x);
}

static Tensor *scale(Maker *m) {
    Tensor *x = value(m);
    return (one_in(m, 3) ? ggml_scale_inplace : ggml_scale)(m->ctx, x, parameter(m));
}

static Tensor *bare_norm(Maker *m) {
    Tensor *x = value(m);
    return (one_in(m, 3) ? ggml_rms_norm_inplace : ggml_rms_norm)(m->ctx, x, parameter(m));
}

static Tensor *layer_norm(Maker *m) {
    return ggml_add(m->ctx, ggml_mul(m->ctx, ggml_norm(m->ctx, value(m), parameter(m)), m->gain), m->bias);
}

// The norm keeps gates that follow one another from growing without bound.
static Tensor *gate(Maker *m) {
    m->shared = rms_norm(m);
    if (one_in(m, 3)) {
        return ggml_swiglu(m->ctx, ggml_mul_mat(m->ctx, m->merged, m->shared));
    }
    Tensor *x = sibling(m);
    return ggml_swiglu_split(m->ctx, x, sibling(m));
}

static Tensor *softmax(Maker *m) { return ggml_soft_max_ext(m->ctx, value(m), NULL, parameter(m) / 4, 0); }

// The other operand is independent, since values that cancel would leave only their errors.
static Tensor *difference(Maker *m) { return ggml_sub(m->ctx, fresh(m), value(m)); }

// The last row of a value, its first column, or half its first row.
static Tensor *broadcast(Maker *m) {
    Tensor *x = value(m);
    Tensor *y = value(m);
    return ggml_add(m->ctx, x,
                    one_in(m, 2)   ? ggml_view_1d(m->ctx, y, WIDTH, (m->tokens - 1) * y->nb[1])
                    : one_in(m, 2) ? ggml_view_2d(m->ctx, y, 1, m->tokens, y->nb[1], 0)
                                   : ggml_view_1d(m->ctx, y, WIDTH / 2, 0));
}

static Tensor *shuffle(Maker *m) {
    Tensor *x = ggml_transpose(m->ctx, ggml_reshape_3d(m->ctx, value(m), 16, WIDTH / 16, m->tokens));
    return ggml_cont_2d(m->ctx, x, WIDTH, m->tokens);
}

static Tensor *through_halves(Maker *m) { return ggml_cast(m->ctx, ggml_cast(m->ctx, value(m), F16), F32); }

// The product's matrix has just been written, and no edge says so.
static Tensor *attend(Maker *m) {
    Tensor *x = ggml_scale(m->ctx, value(m), neutral_amplitude(WIDTH) / 2);
    schedule(m->g, ggml_cpy(m->ctx, x, window(m, m->keys)));
    return ggml_mul_mat(m->ctx, m->keys, value(m));
}

typedef Tensor *(*Move)(Maker *m);

enum { PLAIN_MOVES = 10 };
static const Move moves[] = {
    product, product,   sibling,    rms_norm, sum,     sum,        sum_in_place, read_rows, write_rows,     overwrite,
    scale,   bare_norm, layer_norm, gate,     softmax, difference, broadcast,    shuffle,   through_halves, attend,
};

static void add_leaves(Maker *m, Type type) {
    for (int i = 0; i < MATRICES; i++) {
        m->matrices[i] = matrix(m->g, type, WIDTH, WIDTH);
    }
    m->merged = matrix(m->g, type, WIDTH, 2 * (int64_t)WIDTH);
    m->gain = gain(m->g, WIDTH);
    m->bias = bias(m->g, WIDTH);
    m->rows = kept(m->g, STATE, F32, DIMS(WIDTH, WIDTH), -1, 1);
    m->keys = kept(m->g, STATE, type, DIMS(WIDTH, WIDTH), -neutral_amplitude(WIDTH), neutral_amplitude(WIDTH));
    expect(m->g, m->rows);
    expect(m->g, m->keys);
    m->shared = m->values[m->count++] = fresh(m);
}

static void build_random(Graph *g, const void *params) {
    const Recipe *p = params;
    Maker m = {g, g->ctx, random_from("choices", p->seed), token_counts[g->step]};
    add_leaves(&m, p->type);
    while (m.count <= MOVES) {
        Tensor *x = moves[random_below(&m.choices, p->plain ? PLAIN_MOVES : COUNT(moves))](&m);
        m.values[m.count++] = x;
        // A value that is not scheduled now is computed just before its first reader, after writes that came between.
        if (!one_in(&m, 4)) {
            schedule(g, x);
        }
    }
    for (int i = 1; i < m.count; i++) {
        if (!m.read[i] || one_in(&m, 10)) {
            expect(g, m.values[i]);
        }
    }
    if (one_in(&m, 2)) {
        end_with_filler(g);
    }
}

// Errors add up over the products and the steps, but a wrong plan is off by about the size of the values.
static void add_random_case(Recipe recipe, unsigned flags, int steps) {
    double limit = 30 * product_limit(recipe.type == F32 ? F16 : recipe.type);
    add_case((Case){.build = build_random, PARAMS(recipe), limit, ALIASED | PRINTED | flags, steps},
             "random/%s/%s/seed-%d", recipe.plain ? "plain" : "full", ggml_type_name(recipe.type), recipe.seed);
}

void add_random_cases(void) {
    static const Type types[] = {F32, F16, Q8_0};
    for (int seed = 0; seed < QUICK_GRAPHS; seed++) {
        add_random_case((Recipe){seed, Q8_0, true}, 0, 3);
    }
    for (int seed = QUICK_GRAPHS; seed < QUICK_GRAPHS + LARGE_GRAPHS; seed++) {
        add_random_case((Recipe){seed, types[seed % COUNT(types)], seed % 4 == 0}, LARGE, COUNT(token_counts));
    }
}
