// Ops that make each result from its place and a few values: joining, padding, masking and resizing.
#include "cases.h"

#define NODE(name, call)                                                                                               \
    static Tensor *name(Graph *g, Tensor *x, int word) {                                                               \
        (void)x, (void)word;                                                                                           \
        return call;                                                                                                   \
    }

static Tensor *concat(Graph *g, Tensor *x, int axis) {
    int64_t ne[GGML_MAX_DIMS] = {x->ne[0], x->ne[1], x->ne[2], x->ne[3]};
    ne[axis] = 2 * ggml_blck_size(x->type);
    return ggml_concat(g->ctx, within(g, input(g, x->type, ne), -100, 100), within(g, x, -100, 100), axis);
}

// Every other row of a corner of x.
#define WINDOW input(g, x->type, DIMS(7, 2, 2, 2)), 2 * x->nb[1], x->nb[2], x->nb[3], x->nb[1] + 3 * x->nb[0]

NODE(set, (word ? ggml_set_inplace : ggml_set)(g->ctx, x, WINDOW))
NODE(accumulate, (word ? ggml_acc_inplace : ggml_acc)(g->ctx, x, WINDOW))
NODE(pad, (word ? ggml_pad_ext_circular : ggml_pad_ext)(g->ctx, x, 3, 1, 0, 2, 1, 1, 1, 0))
NODE(reflect, ggml_pad_reflect_1d(g->ctx, x, 9, 4))
NODE(roll, ggml_roll(g->ctx, x, 5, -2, 1, -1))
NODE(triangle, ggml_tri(g->ctx, x, word))
NODE(diagonal, ggml_diag(g->ctx, x))
NODE(mask, ggml_soft_max(g->ctx, ggml_diag_mask_inf(g->ctx, ggml_scale(g->ctx, x, 2), word)))
NODE(zero_mask, ggml_diag_mask_zero_inplace(g->ctx, x, word))
NODE(fill, (word ? ggml_fill_inplace : ggml_fill)(g->ctx, x, 2.5F))
NODE(range, ggml_arange(g->ctx, -3, 35000, 0.5F))
NODE(timesteps, ggml_timestep_embedding(g->ctx, within(g, x, 0, 20), word, 10000))
NODE(xielu, ggml_xielu(g->ctx, x, 0.8F, 1.3F, 0.5F, -0.1F))
NODE(outer, ggml_out_prod(g->ctx, x, operand(g, F32, DIMS(9, x->ne[1], word * x->ne[2], x->ne[3]), TRANSPOSED)))
NODE(resize, ggml_interpolate(g->ctx, x, 3 * x->ne[0], 4, x->ne[2], 2 * x->ne[3], word))
NODE(repeat, ggml_repeat_4d(g->ctx, x, 2 * x->ne[0], x->ne[1], 3 * x->ne[2], 2 * x->ne[3]))
NODE(partition, ggml_win_part(g->ctx, x, word))
NODE(reunion, ggml_win_unpart(g->ctx, x, 3 * word - 1, word + 1, word))
NODE(relative_rows, ggml_get_rel_pos(g->ctx, x, word, word))

static Tensor *relative_bias(Graph *g, Tensor *x, int in_place) {
    Tensor *columns = input(g, F32, DIMS(5, 3, 2, x->ne[2]));
    Tensor *rows = input(g, F32, columns->ne);
    return (in_place ? ggml_add_rel_pos_inplace : ggml_add_rel_pos)(g->ctx, x, columns, rows);
}

typedef struct Gather {
    const char *name;
    Tensor *(*node)(Graph *g, Tensor *x, int word);
    int64_t ne[4];
    int word;
    Layout layout;
    double limit;
    unsigned flags;
    Type type;
} Gather;

static const Gather gathers[] = {
    {"concat/transposed", concat, {9, 70, 2}, 0, TRANSPOSED, .flags = SAMPLE},
    {"concat/70000-rows", concat, {3, 70000}, 1},
    {"concat/large", concat, {331, 1201, 3}, 0},
    {"concat/f16", concat, {9, 5, 3, 2}, 2, PADDED, .type = F16},
    {"concat/i32", concat, {9, 5, 3, 2}, 3, .type = I32},
    {"concat/i16", concat, {9, 5, 3, 2}, 1, .type = GGML_TYPE_I16},
    {"concat/i8", concat, {9, 5, 3, 2}, 0, PADDED, .type = GGML_TYPE_I8},
    {"set", set, {19, 5, 3, 2}},
    {"set/in-place", set, {19, 5, 3, 2}, true, .type = I32},
    {"acc", accumulate, {19, 5, 3, 2}},
    {"acc/in-place", accumulate, {19, 5, 3, 2}, true},
    {"pad/zeros", pad, {9, 5, 3, 2}, false, PADDED},
    {"pad/large", pad, {65, 999, 9, 2}, false},
    {"pad/circular", pad, {9, 5, 3, 2}, true},
    {"pad_reflect_1d", reflect, {10, 5, 3, 2}},
    {"roll", roll, {9, 5, 3, 2}},
    {"tri/upper", triangle, {9, 9, 3, 2}, GGML_TRI_TYPE_UPPER},
    {"tri/lower-diagonal", triangle, {9, 9, 3, 2}, GGML_TRI_TYPE_LOWER_DIAG},
    {"diag", diagonal, {9, 1, 3, 2}},
    {"diag_mask_inf/aliased", mask, {19, 5, 3, 2}, 4, DENSE, F32_LIMIT, ALIASED},
    {"diag_mask_zero/in-place", zero_mask, {19, 5, 3, 2}, 4},
    {"diag_mask_zero/large", zero_mask, {1101, 1001}, 4},
    {"fill", fill, {9, 5, 3, 2}},
    {"fill/in-place", fill, {9, 5, 3, 2}, true},
    {"arange", range, {1}},
    {"timestep_embedding", timesteps, {5}, 33, DENSE, F32_LIMIT},
    {"xielu", xielu, {33, 5, 3, 2}, 0, DENSE, F32_LIMIT},
    {"out_prod", outer, {33, 21, 3, 2}, 2, DENSE, F32_LIMIT},
    {"out_prod/small", outer, {33, 45, 3, 2}, 1, DENSE, F32_LIMIT},
    {"repeat/padded", repeat, {9, 5, 3, 2}, 0, PADDED},
    {"repeat/i32", repeat, {9, 5, 3, 2}, .type = I32},
    {"win_part", partition, {9, 11, 5}, 4},
    {"win_unpart", reunion, {9, 4, 4, 6}, 4},
    {"get_rel_pos", relative_rows, {9, 13}, 7, .type = F16},
    {"add_rel_pos", relative_bias, {25, 6, 3}, false, DENSE, F32_LIMIT},
    {"add_rel_pos/in-place", relative_bias, {25, 6, 3}, true, DENSE, F32_LIMIT},
    {"upscale/nearest", resize, {33, 11, 3, 2}, GGML_SCALE_MODE_NEAREST, TRANSPOSED},
    {"upscale/large", resize, {67, 3, 701}, GGML_SCALE_MODE_NEAREST, .flags = SAMPLE},
    {"upscale/linear", resize, {9, 11, 3}, GGML_SCALE_MODE_BILINEAR | GGML_SCALE_FLAG_ALIGN_CORNERS, DENSE, F32_LIMIT},
    {"upscale/cubic", resize, {9, 11, 3}, GGML_SCALE_MODE_BICUBIC, DENSE, F32_LIMIT, SAMPLE},
    {"upscale/smoothed", resize, {9, 11, 3}, GGML_SCALE_MODE_BILINEAR | GGML_SCALE_FLAG_ANTIALIAS, DENSE, F32_LIMIT},
};

static void build_gather(Graph *g, const void *params) {
    const Gather *p = params;
    expect(g, p->node(g, operand(g, p->type, p->ne, p->layout), p->word));
}

void add_gather_cases() {
    FOR_EACH(Gather, row, gathers) {
        add_case((Case){.build = build_gather, PARAMS(*row), row->limit, row->flags}, "op/gather/%s", row->name);
    }
}
