// Matrix products: `rows` weight rows of length `depth`, times `columns` activation columns.
#include "cases.h"

#include <stdio.h>

typedef enum Values {
    ORDINARY,
    HUGE_INPUT,
    TINY_INPUT,
    MIXED_INPUT, // Columns of unlike magnitude, one of them zero.
    HUGE_WEIGHTS,
    TINY_WEIGHTS,
    HUGE_SUM, // Small operands whose sum is beyond F16.
} Values;

typedef struct Product {
    int depth, rows;
    int columns[8]; // One step for each, over the same weight.
    Role home;      // Kiln repacks a WEIGHT into tiles of 16 rows by 256, and reads a STATE as it is.
    unsigned flags;
    Values values;
    Type type;
    bool edge; // It tests indexing that all formats share, so --quick keeps it for three of them.
} Product;

// Each row runs for every weight type whose blocks divide its depth. A weight's shape is compiled into its kernels, so
// rows share shapes where they can.
static const Product products[] = {
    {512, 48, {1, 2, 3, 4, 5, 8}, WEIGHT},
    {512, 48, {9, 16, 17, 33, 64, 77}, WEIGHT},
    {512, 48, {128, 300, 512}, WEIGHT},
    {1024, 8448, {90, 190}, WEIGHT, LARGE},
    {512, 48, {1, 2, 3, 4, 5, 8}, STATE},
    {512, 48, {9, 16, 17, 33, 77, 300}, STATE},
    {256, 1, {1, 33}, STATE, .edge = true},
    {256, 9, {1, 33}, WEIGHT, .edge = true},
    {256, 1920, {1, 17}, STATE},
    {32, 16, {1, 4, 33}, STATE},
    {96, 33, {1, 4, 33}, STATE, .edge = true},
    {576, 33, {1, 4, 33}, WEIGHT, .edge = true},
    {2880, 16, {1, 17}, STATE},
    {4096, 33, {1, 17}, WEIGHT, .edge = true},
    {14336, 17, {1, 8, 17}, STATE, .edge = true},
    {1, 33, {1, 17}, STATE},
    {77, 33, {1, 3, 33}, STATE},
    {1001, 48, {1, 3, 33}, WEIGHT},

    {512, 48, {1, 4, 64}, WEIGHT, .values = HUGE_INPUT},
    {512, 48, {1, 4, 64}, WEIGHT, .values = TINY_INPUT},
    {512, 48, {4, 8, 64}, WEIGHT, .values = MIXED_INPUT},
    {512, 48, {4, 8, 64}, STATE, .values = MIXED_INPUT},
    {512, 48, {1, 4, 64}, WEIGHT, .values = HUGE_WEIGHTS},
    {512, 48, {1, 4, 64}, STATE, .values = HUGE_WEIGHTS},
    {512, 48, {1, 4, 64}, WEIGHT, .values = TINY_WEIGHTS},
    {6144, 16, {1, 63}, STATE, .values = HUGE_SUM},

    {32, 48, {1, 5, 77}, WEIGHT, LARGE},
    {96, 16, {1, 5, 77}, WEIGHT, LARGE},
    {576, 1536, {1, 2, 8, 64, 512}, WEIGHT, LARGE},
    {2880, 1920, {1, 3, 77}, WEIGHT, LARGE},
    {256, 49155, {1, 9}, WEIGHT, LARGE},
    {256, 16, {70000}, WEIGHT, LARGE},
    {4096, 4105, {1, 4, 128}, WEIGHT, LARGE},
    {4096, 1024, {1, 16, 512}, WEIGHT, LARGE},
    {4096, 1033, {1, 5, 128}, STATE, LARGE},
    {14336, 512, {1, 8, 300}, WEIGHT, LARGE},
    {6144, 256, {1, 63, 64, 512}, WEIGHT, LARGE, HUGE_SUM},
};

static const Product further_products[] = {
    {512, 48, {1, 9}, WEIGHT},
    {512, 48, {1, 9}, STATE, LARGE},
    {2880, 33, {1, 9}, WEIGHT, LARGE},
    {4096, 1033, {1, 2, 128}, WEIGHT, LARGE},
};

// The row length of gpt-oss, which ends in a short tile.
static const Product gpt_oss = {2880, 48, {1, 9}, WEIGHT, .type = MXFP4};

// The shapes of a model of 8 billion parameters, which select the tuned kernels. Their references take seconds.
static const Product full_size[] = {
    {1024, 2100, {8, 40, 300}, WEIGHT, LARGE, MIXED_INPUT, F32},
    {4096, 4096, {1, 512}, WEIGHT, LARGE, .type = Q4_K},
    {4096, 14336, {1, 128}, WEIGHT, LARGE, .type = Q4_K},
    {14336, 4096, {1, 128}, WEIGHT, LARGE, .type = Q6_K},
};

static const Product samples[] = {
    {512, 64, {1, 4, 64}, WEIGHT, SAMPLE, .type = Q4_K}, {512, 64, {1, 512}, WEIGHT, SAMPLE, .type = Q6_K},
    {576, 64, {1, 64}, WEIGHT, SAMPLE, .type = Q5_0},    {576, 64, {1, 64}, STATE, SAMPLE, .type = Q4_0},
    {576, 64, {1, 64}, WEIGHT, SAMPLE, .type = Q8_0},    {576, 64, {1, 64}, WEIGHT, SAMPLE, .type = F16},
    {576, 64, {64}, STATE, SAMPLE, .type = F32},
};

static float column_amplitude(Values values, int64_t column) {
    static const float mixed[] = {1e5F, 1e-9F, 0, 1, 1e12F};
    return values == MIXED_INPUT  ? mixed[column % (int64_t)COUNT(mixed)]
           : values == HUGE_INPUT ? 1e5F
           : values == TINY_INPUT ? 1e-9F
                                  : 1;
}

static void build_product(Graph *g, const void *params) {
    const Product *p = params;
    // Quantized weights can exceed the largest F16, since only their scales are F16.
    float huge = p->type == F16 ? 6e4F : 3e5F;
    float high = p->values == HUGE_WEIGHTS ? huge : p->values == TINY_WEIGHTS ? 2e-4F : 1;
    // A handful of sums could all cancel by chance, which would inflate their relative error. These lean one way.
    bool lean = p->rows < 16;
    float low = p->values == HUGE_SUM ? high : lean ? 0 : -high;
    Tensor *w = kept(g, p->home, p->type, DIMS(p->depth, p->rows), low, high);
    Tensor *x = within(g, input(g, F32, DIMS(p->depth, p->columns[g->step])), lean ? -0.5F : -1, 1);
    float *values = x->data;
    for (int64_t i = 0; i < ggml_nelements(x); i++) {
        values[i] = p->values == HUGE_SUM ? 16 : values[i] * column_amplitude(p->values, i / p->depth);
    }
    expect(g, ggml_mul_mat(g->ctx, w, x));
}

static void add_product(Product row) {
    static const char *const values[] = {
        "", "/huge-input", "/tiny-input", "/mixed-input", "/huge-weights", "/tiny-weights", "/huge-sum",
    };
    char columns[64] = "";
    int steps = 0;
    for (int length = 0; steps < (int)COUNT(row.columns) && row.columns[steps]; steps++) {
        length += snprintf(columns + length, sizeof columns - length, "%s%d", steps ? "," : "", row.columns[steps]);
    }
    // The CPU backend keeps activations or their scales in F16.
    bool beyond_f16 = row.values >= HUGE_INPUT && row.values <= MIXED_INPUT;
    add_case((Case){.build = build_product,
                    PARAMS(row),
                    sized_product_limit(row.type, (double)row.depth * row.rows * row.columns[steps - 1]),
                    row.flags | (beyond_f16 ? KILN_ONLY : 0),
                    steps},
             "product/%s/%s/k%d-m%d-n%s%s", ggml_type_name(row.type), row.home == WEIGHT ? "weight" : "plain",
             row.depth, row.rows, columns, values[row.values]);
}

static void add_shapes(Type type, const Product *shapes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        Product row = shapes[i];
        row.type = type;
        row.flags |= row.edge && type != F16 && type != Q5_0 && type != Q4_K ? LARGE : 0;
        if (row.depth % ggml_blck_size(type) == 0) {
            add_product(row);
        }
    }
}

typedef struct Batch {
    const char *name;
    Type a_type;
    int64_t a[4], b[4];
    Layout a_layout, b_layout;
    Type b_type;
    bool precise;
    unsigned flags;
    int input_rank; // The coarsest type that ggml 1.0 lets the input become.
} Batch;

static const Batch batches[] = {
    {"keys-one-token", F16, {64, 256, 3}, {64, 1, 9}, PERMUTED, PERMUTED, .precise = true, .flags = SAMPLE},
    {"keys-prompt", F16, {128, 256, 2}, {128, 35, 8}, PERMUTED, PERMUTED, .precise = true},
    {"keys-sequences", F16, {64, 113, 2, 3}, {64, 2, 4, 3}, PERMUTED, PERMUTED},
    {"keys-one-token", Q8_0, {64, 256, 2}, {64, 1, 8}, PERMUTED, PERMUTED},
    {"keys-prompt", Q4_0, {128, 113, 2}, {128, 35, 4}, PERMUTED, PERMUTED},
    {"keys-prompt", F32, {40, 113, 2}, {40, 35, 4}, PERMUTED, PERMUTED},
    {"keys-prompt/f32-input", F16, {128, 113, 2}, {128, 35, 4}, PERMUTED, PERMUTED, .input_rank = GGML_PREC_F32},
    {"8-bit-input", Q5_0, {96, 33}, {96, 7, 3, 2}, DENSE, PADDED, .input_rank = 30},
    {"values-one-token", F16, {256, 64, 3}, {256, 1, 9}, PADDED},
    {"values-prompt", F16, {113, 64, 2}, {113, 35, 8}, PADDED},
    {"broadcast", F32, {33, 17, 2, 3}, {33, 5, 6, 6}, PADDED, PADDED},
    {"broadcast", Q4_K, {256, 17, 2, 2}, {256, 3, 4, 6}},
    {"broadcast", Q6_K, {256, 17, 2}, {256, 20, 2, 2}, PADDED},
    {"one-matrix", Q5_0, {96, 33}, {96, 7, 3, 2}, DENSE, PADDED},
    {"70000-planes", F32, {4, 2, 70000}, {4, 1, 70000}},
    {"f16-columns-few", F16, {240, 33}, {240, 2}, .b_type = F16},
    {"f16-columns-many", F16, {77, 48, 2}, {77, 40, 2}, DENSE, PADDED, F16},
    {"f16-columns-in-place", F16, {328, 150, 2}, {328, 270, 4, 2}, DENSE, PERMUTED, F16},
    {"keys-image", F32, {40, 1030, 2, 2}, {40, 700, 4, 2}, PERMUTED, PERMUTED, .flags = LARGE},
    {"values-image", F32, {1032, 40, 16}, {1032, 700, 16}, PADDED, .flags = LARGE},
    {"f16-columns-image", F32, {1032, 1100}, {1032, 100}, .b_type = F16, .flags = LARGE},
    {"large/f32-input", F32, {1032, 1100}, {1032, 100}, .flags = LARGE, .input_rank = GGML_PREC_F32},
    {"keys-long", F16, {128, 4096, 2}, {128, 128, 8}, PERMUTED, PERMUTED, .precise = true, .flags = LARGE},
    {"values-long", F16, {4096, 128, 2}, {4096, 128, 8}, PADDED, .flags = LARGE},
};

static void build_batch(Graph *g, const void *params) {
    const Batch *p = params;
    Tensor *a = operand(g, p->a_type, p->a, p->a_layout);
    Tensor *y = ggml_mul_mat(g->ctx, a, operand(g, p->b_type, p->b, p->b_layout));
    if (p->precise) {
        ggml_mul_mat_set_prec(y, GGML_PREC_F32);
    }
    y->op_params[3] = p->input_rank;
    expect(g, y);
}

void add_product_cases() {
    FOR_EACH(Type, type, weight_types) {
        add_shapes(*type, products, COUNT(products));
    }
    FOR_EACH(Type, type, further_types) {
        add_shapes(*type, further_products, COUNT(further_products));
    }
    add_product(gpt_oss);
    FOR_EACH(Product, row, full_size) {
        add_product(*row);
    }
    FOR_EACH(Product, row, samples) {
        add_product(*row);
    }
    FOR_EACH(Batch, row, batches) {
        double multiplies = (double)(row->a[0] * row->a[1] * row->b[1] * (row->b[2] ? row->b[2] : 1));
        double limit = row->input_rank == GGML_PREC_F32 ? F32_LIMIT : sized_product_limit(row->a_type, multiplies);
        add_case((Case){.build = build_batch, PARAMS(*row), limit, row->flags}, "product/%s/batched/%s",
                 ggml_type_name(row->a_type), row->name);
    }
}
