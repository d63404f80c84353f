// Arithmetic, functions of one value, and gated activations.
#include "cases.h"

#include <math.h>

typedef Tensor *(*BinaryOp)(struct ggml_context *, Tensor *, Tensor *);

typedef struct Binary {
    const char *name;
    int64_t a[4], b[4];
    Type a_type, b_type;
    Layout a_layout, b_layout;
    bool in_place;
    unsigned flags;
    BinaryOp op;
} Binary;

static const struct BinaryOps {
    const char *name;
    BinaryOp plain, in_place;
} binary_ops[] = {
    {"add", ggml_add, ggml_add_inplace},
    {"sub", ggml_sub, ggml_sub_inplace},
    {"mul", ggml_mul, ggml_mul_inplace},
    {"div", ggml_div, ggml_div_inplace},
};

static const Binary binaries[] = {
    {"one-element", {1}, {1}},
    {"same-shape", {1920, 9}, {1920, 9}},
    {"one-row", {33, 5, 4, 3}, {33}},
    {"one-column", {33, 5, 4, 3}, {1, 5, 1, 3}},
    {"tiled", {30, 6, 4, 6}, {10, 3, 2, 2}},
    {"padded", {33, 5, 4, 3}, {33, 5, 4, 3}, .a_layout = PADDED, .b_layout = PADDED},
    {"permuted", {64, 5, 4, 3}, {64, 5, 4, 3}, .a_layout = PERMUTED, .b_layout = TRANSPOSED},
    {"in-place", {257, 7, 2}, {257, 1, 2}, .a_layout = PADDED, .in_place = true},
    {"f16", {257, 7, 2}, {257, 7}, F16, F16},
    {"f16-by-f32", {64, 7, 2}, {64}, F16, F32, .a_layout = PERMUTED},
    {"70000-rows", {3, 70000}, {3}},
    {"8-million", {4096, 2049}, {4096}, .flags = LARGE},
    {"70000-planes", {2, 1, 70000}, {1, 1, 70000}},
    {"70000-batches", {2, 1, 1, 70000}, {2}},
};

static void build_binary(Graph *g, const void *params) {
    const Binary *p = params;
    Tensor *a = operand(g, p->a_type, p->a, p->a_layout);
    Tensor *b = within(g, operand(g, p->b_type, p->b, p->b_layout), 0.5F, 2);
    expect(g, p->op(g->ctx, a, b));
}

static Tensor *scale(struct ggml_context *ctx, Tensor *x) { return ggml_scale(ctx, x, -0.37F); }

static Tensor *scale_with_bias(struct ggml_context *ctx, Tensor *x) { return ggml_scale_bias(ctx, x, 1.7F, -3); }

static Tensor *scale_in_place(struct ggml_context *ctx, Tensor *x) { return ggml_scale_bias_inplace(ctx, x, 0.5F, 2); }

static Tensor *clamp(struct ggml_context *ctx, Tensor *x) { return ggml_clamp(ctx, x, -1.5F, 2.5F); }

static Tensor *clamp_below(struct ggml_context *ctx, Tensor *x) { return ggml_clamp(ctx, x, 0x1p-14F, INFINITY); }

static Tensor *leaky_relu(struct ggml_context *ctx, Tensor *x) { return ggml_leaky_relu(ctx, x, 0.1F, false); }

typedef struct Unary {
    const char *name;
    Tensor *(*op)(struct ggml_context *, Tensor *);
    Layout layout;
    Type type;
    bool positive;
    bool coarse;
    float far;
    unsigned flags;
} Unary;

static const Unary unaries[] = {
    {"scale", scale},
    {"scale/with-bias", scale_with_bias},
    {"scale/in-place", scale_in_place},
    {"clamp", clamp},
    {"clamp/one-sided", clamp_below},
    {"clamp/f16", clamp, DENSE, F16},
    {"sqr", ggml_sqr},
    {"sqrt", ggml_sqrt, .positive = true},
    {"log", ggml_log, .positive = true},
    {"sin", ggml_sin},
    {"cos", ggml_cos},
    {"abs", ggml_abs},
    {"sgn", ggml_sgn},
    {"neg", ggml_neg},
    {"step", ggml_step},
    {"tanh", ggml_tanh},
    {"elu", ggml_elu},
    {"relu", ggml_relu},
    {"sigmoid", ggml_sigmoid},
    {"gelu", ggml_gelu, .coarse = true},
    {"gelu_quick", ggml_gelu_quick, .coarse = true},
    {"gelu_erf", ggml_gelu_erf, .flags = SAMPLE},
    {"silu", ggml_silu},
    {"hardswish", ggml_hardswish},
    {"hardsigmoid", ggml_hardsigmoid},
    {"exp", ggml_exp, .far = 80},
    {"expm1", ggml_expm1, .far = 80},
    {"softplus", ggml_softplus},
    {"leaky_relu", leaky_relu},
    {"floor", ggml_floor},
    {"ceil", ggml_ceil},
    {"round", ggml_round},
    {"trunc", ggml_trunc},
    {"neg/padded", ggml_neg, PADDED},
    {"tanh/permuted", ggml_tanh, PERMUTED},
    {"relu/in-place", ggml_relu_inplace, PADDED},
    {"sqr/f16", ggml_sqr, DENSE, F16},
    {"silu/f16", ggml_silu, DENSE, F16},
    {"sigmoid/f16-padded", ggml_sigmoid, PADDED, F16},
};

// Step 0 covers the range where a function bends. Step 1 goes to where a careless exponential overflows.
static float reach(const Graph *g, float far) { return g->step == 0 ? 4 : far > 0 ? far : 150; }

static void build_unary(Graph *g, const void *params) {
    const Unary *p = params;
    float high = reach(g, p->far);
    Tensor *x = within(g, operand(g, p->type, DIMS(131, 5, 3, 2), p->layout), p->positive ? 1e-3F : -high, high);
    if (!p->positive) {
        set_element(x, 0, 0); // Where sgn and step jump.
    }
    expect(g, p->op(g->ctx, x));
}

typedef enum GateForm { SPLIT, MERGED, SWAPPED, HALVES } GateForm;

typedef struct Gate {
    enum ggml_glu_op op;
    GateForm form;
    int64_t width;
    Type type;
    unsigned flags;
} Gate;

static const Gate gates[] = {
    {GGML_GLU_OP_REGLU, SPLIT, 131},
    {GGML_GLU_OP_REGLU, SWAPPED, 1},
    {GGML_GLU_OP_GEGLU, SPLIT, 131},
    {GGML_GLU_OP_GEGLU, MERGED, 256},
    {GGML_GLU_OP_SWIGLU, SPLIT, 1536},
    {GGML_GLU_OP_SWIGLU, MERGED, 131},
    {GGML_GLU_OP_SWIGLU, SWAPPED, 131},
    {GGML_GLU_OP_SWIGLU, HALVES, 131},
    {GGML_GLU_OP_SWIGLU, SPLIT, 131, F16},
    {GGML_GLU_OP_SWIGLU, SWAPPED, 64, F16},
    {GGML_GLU_OP_SWIGLU_OAI, SPLIT, 2880, F32, SAMPLE},
    {GGML_GLU_OP_SWIGLU_OAI, HALVES, 131},
    {GGML_GLU_OP_GEGLU_ERF, SPLIT, 131},
    {GGML_GLU_OP_GEGLU_ERF, SWAPPED, 131},
    {GGML_GLU_OP_GEGLU_QUICK, SPLIT, 131},
    {GGML_GLU_OP_GEGLU_QUICK, MERGED, 131},
};

static Tensor *gate_input(Graph *g, Type type, int64_t width) {
    return within(g, input(g, type, DIMS(width, 5, 3)), -reach(g, 0), reach(g, 0));
}

static Tensor *half_of(Graph *g, Tensor *t, int64_t which) {
    int64_t width = t->ne[0] / 2;
    return ggml_view_3d(g->ctx, t, width, t->ne[1], t->ne[2], t->nb[1], t->nb[2], which * width * t->nb[0]);
}

static void build_gate(Graph *g, const void *params) {
    const Gate *p = params;
    Tensor *first = gate_input(g, p->type, p->form == SPLIT ? p->width : 2 * p->width);
    if (p->form == MERGED || p->form == SWAPPED) {
        expect(g, ggml_glu(g->ctx, first, p->op, p->form == SWAPPED));
        return;
    }
    Tensor *gate = p->form == SPLIT ? first : half_of(g, first, 0);
    Tensor *up = p->form == SPLIT ? gate_input(g, p->type, p->width) : half_of(g, first, 1);
    expect(g, p->op == GGML_GLU_OP_SWIGLU_OAI ? ggml_swiglu_oai(g->ctx, gate, up, 1.702F, 3)
                                              : ggml_glu_split(g->ctx, gate, up, p->op));
}

void add_elementwise_cases() {
    FOR_EACH(struct BinaryOps, ops, binary_ops) {
        FOR_EACH(Binary, shape, binaries) {
            Binary row = *shape;
            row.op = row.in_place ? ops->in_place : ops->plain;
            add_case((Case){.build = build_binary, PARAMS(row), rounding_limit(row.a_type), row.flags}, "op/%s/%s",
                     ops->name, row.name);
        }
    }
    FOR_EACH(Unary, row, unaries) {
        double limit = row->coarse ? COARSE_LIMIT : rounding_limit(row->type);
        add_case((Case){.build = build_unary, PARAMS(*row), limit, row->flags, .steps = 2}, "op/%s", row->name);
    }
    FOR_EACH(Gate, row, gates) {
        static const char *const forms[] = {"split", "merged", "swapped", "halves"};
        bool coarse = row->op == GGML_GLU_OP_GEGLU || row->op == GGML_GLU_OP_GEGLU_QUICK;
        double limit = coarse ? COARSE_LIMIT : rounding_limit(row->type);
        add_case((Case){.build = build_gate, PARAMS(*row), limit, row->flags, .steps = 2}, "op/glu/%s/%s-%s",
                 ggml_glu_op_name(row->op), forms[row->form], ggml_type_name(row->type));
    }
}
