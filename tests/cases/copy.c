// Ops that move values: copies, casts, row lookups and row writes.
#include "cases.h"

typedef enum CopyOp { CPY, CAST, CONT, DUP } CopyOp;

typedef struct Copy {
    CopyOp op;
    const char *name;
    Type from, to;
    int64_t ne[4];
    Layout from_layout, to_layout;
    int64_t to_ne[4]; // If the shape changes.
    unsigned flags;
} Copy;

static const Copy copies[] = {
    {CPY, "dense", F32, F32, {1920, 9}},
    {CPY, "dense", F32, F16, {1921, 9}},
    {CPY, "dense", F16, F32, {1921, 9}},
    {CPY, "dense", F16, F16, {33, 5, 3}},
    {CPY, "one-element", F32, F16, {1}},
    {CPY, "permuted", F32, F16, {33, 5, 4, 3}, PERMUTED},
    {CPY, "into-transposed", F32, F16, {33, 17, 2}, DENSE, TRANSPOSED},
    {CPY, "both-strided", F16, F32, {33, 5, 4, 3}, TRANSPOSED, PADDED},
    {CPY, "both-strided", F16, F16, {33, 5, 4, 3}, PADDED, PERMUTED},
    {CPY, "flattened", F32, F16, {64, 5, 3}, PERMUTED, PADDED, {960}},
    {CPY, "transposed-and-flattened", F32, F16, {70, 17, 2}, TRANSPOSED, DENSE, {2380}, SAMPLE},
    {CPY, "reshaped", F32, F32, {6, 35, 4}, PADDED, PADDED, {14, 5, 3, 4}},
    {CPY, "dense", I32, I32, {257, 3}},
    {CPY, "permuted", I32, I32, {33, 5, 4}, PERMUTED},
    {CPY, "dense", F32, Q8_0, {256, 9, 2}, .flags = SAMPLE},
    {CPY, "dense", F32, Q4_0, {256, 9, 2}},
    {CPY, "dense", F32, Q5_0, {256, 9, 2}},
    {CPY, "permuted", F32, Q8_0, {96, 5, 3}, PERMUTED},
    {CPY, "padded", F32, Q4_0, {96, 5, 3}, PADDED},
    {CPY, "dense", Q8_0, F32, {256, 9, 2}},
    {CPY, "permuted", Q4_0, F32, {96, 5, 3}, PERMUTED},
    {CPY, "padded", Q5_0, F32, {96, 5, 3}, PADDED},
    {CPY, "both-strided", Q8_0, Q8_0, {96, 5, 3}, PERMUTED, PADDED},
    {CPY, "both-strided", MXFP4, MXFP4, {96, 5, 3}, PERMUTED, PADDED}, // its blocks have an odd size
    {CPY, "16-million", F32, F16, {131072, 129}, .flags = LARGE},
    {CAST, "mask", F32, F16, {256, 7}},
    {CAST, "permuted", F16, F32, {33, 5, 4}, PERMUTED},
    {CONT, "permuted", F32, F32, {64, 9, 7}, PERMUTED},
    {CONT, "transposed", F32, F32, {65, 130, 2}, TRANSPOSED},
    {CONT, "transposed", F16, F16, {65, 130, 2}, TRANSPOSED},
    {CONT, "transposed", I32, I32, {16, 19, 2, 3}, TRANSPOSED},
    {CONT, "padded", I32, I32, {33, 5, 4, 3}, PADDED},
    {CONT, "70000-planes", F32, F32, {2, 2, 70000}, PERMUTED},
    {DUP, "dense", F32, F32, {33, 5, 4, 3}},
    {DUP, "permuted", F16, F16, {33, 5, 4, 3}, PERMUTED},
};

static void build_copy(Graph *g, const void *params) {
    const Copy *p = params;
    Tensor *from = operand(g, p->from, p->ne, p->from_layout);
    if (p->from == I32) {
        // Most of these change if they pass through a float.
        Tensor *whole = from->view_src ? from->view_src : from;
        for (int64_t i = 0; i < ggml_nelements(whole); i++) {
            set_element(whole, i, (double)(random_below(&g->random, UINT32_MAX) + INT32_MIN));
        }
    }
    if (p->op == CPY) {
        expect(g, ggml_cpy(g->ctx, from, operand(g, p->to, p->to_ne[0] ? p->to_ne : p->ne, p->to_layout)));
    } else if (p->op == CAST) {
        expect(g, ggml_cast(g->ctx, from, p->to));
    } else {
        expect(g, p->op == CONT ? ggml_cont(g->ctx, from) : ggml_dup(g->ctx, from));
    }
}

typedef struct Lookup {
    const char *name;
    int64_t table[4];
    int64_t count;
    Layout layout;
    bool any_width; // The row is no whole number of blocks.
    Type type;
} Lookup;

static const Lookup lookups[] = {
    {"one", {256, 9}, 1},
    {"repeats", {768, 33}, 77},
    {"batched", {512, 9, 3, 2}, 5, PADDED},
    {"odd-width", {33, 9, 2}, 7, PERMUTED, true},
    {"70000-of-one-element", {1, 128}, 70000, DENSE, true},
};

static void build_lookup(Graph *g, const void *params) {
    const Lookup *p = params;
    Tensor *table = operand(g, p->type, p->table, p->layout);
    expect(g, ggml_get_rows(g->ctx, table, indices(g, I32, DIMS(p->count, p->table[2], p->table[3]), p->table[1])));
}

typedef struct RowWrite {
    const char *name;
    Type type, index_type;
    int64_t table[4];
    int64_t indices[4];
    Layout from_layout, to_layout;
    unsigned flags;
} RowWrite;

static const RowWrite row_writes[] = {
    {"one", F16, I64, {192, 256}, {1}},
    {"many", F32, I64, {257, 40}, {33}},
    {"many", F16, I64, {1024, 256}, {200}},
    {"many", Q8_0, I64, {192, 40}, {33}},
    {"many", Q4_0, I64, {192, 40}, {33}, .flags = SAMPLE},
    {"many", Q5_0, I64, {192, 40}, {33}},
    {"many", Q4_1, I64, {192, 40}, {33}},
    {"many", Q5_1, I64, {192, 40}, {33}},
    {"many", BF16, I64, {257, 40}, {33}},
    {"padded", F32, I32, {33, 9, 3, 2}, {5, 3, 2}, PADDED, PADDED},
    {"permuted", F16, I32, {33, 9, 3, 2}, {5, 3, 2}, PERMUTED, PERMUTED},
    {"padded", Q8_0, I32, {96, 9, 3, 2}, {5, 3, 2}, PADDED, PADDED},
    {"broadcast", F16, I64, {64, 9, 6, 4}, {5, 2, 2}},
    {"broadcast", Q4_0, I32, {64, 9, 3, 2}, {5}},
    {"one-element-rows", F16, I64, {1, 100000}, {70000}},
    {"one-element-rows", F32, I32, {1, 999}, {192}},
};

static void build_row_write(Graph *g, const void *params) {
    const RowWrite *p = params;
    Tensor *table = operand(g, p->type, p->table, p->to_layout);
    Tensor *rows = operand(g, F32, DIMS(p->table[0], p->indices[0], p->table[2], p->table[3]), p->from_layout);
    expect(g, ggml_set_rows(g->ctx, table, rows, indices(g, p->index_type, p->indices, p->table[1])));
}

// Rounding to F16 is fully specified, and a plain copy leaves no room at all.
static double copy_limit(Type from, Type to) {
    return ggml_is_quantized(from) || ggml_is_quantized(to) ? rounding_limit(to) : 0;
}

static void add_lookup(Lookup row, Type type) {
    row.type = type;
    if (!row.any_width || !ggml_is_quantized(type)) {
        unsigned flags = type == Q6_K && row.count == 1 ? SAMPLE : 0;
        add_case((Case){.build = build_lookup, PARAMS(row), copy_limit(type, F32), flags}, "op/get_rows/%s/%s",
                 ggml_type_name(type), row.name);
    }
}

void add_copy_cases() {
    FOR_EACH(Copy, row, copies) {
        static const char *const ops[] = {"cpy", "cast", "cont", "dup"};
        add_case((Case){.build = build_copy, PARAMS(*row), copy_limit(row->from, row->to), row->flags},
                 "op/%s/%s-to-%s/%s", ops[row->op], ggml_type_name(row->from), ggml_type_name(row->to), row->name);
    }
    FOR_EACH(Type, type, weight_types) {
        FOR_EACH(Lookup, shape, lookups) {
            add_lookup(*shape, *type);
        }
    }
    FOR_EACH(Type, type, further_types) {
        add_lookup((Lookup){"batched", {512, 9, 3, 2}, 5, PADDED}, *type);
    }
    FOR_EACH(RowWrite, row, row_writes) {
        add_case((Case){.build = build_row_write, PARAMS(*row), copy_limit(F32, row->type), row->flags},
                 "op/set_rows/%s/%s-%s", ggml_type_name(row->type), row->name, ggml_type_name(row->index_type));
    }
}
