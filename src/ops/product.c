#include "ops/product.h"

#include "base/knob.h"
#include "ops/ops.h"
#include "ops/steps.h"

#define MOST_EXPERTS ((1 << PAIR_TOKEN_SHIFT) - 1)
#define MOST_MATVEC_COLUMNS 2

_Static_assert(sizeof(ProductArgs) <= MAX_ARGS_BYTES, "OpenCL must be able to pass the arguments");

static const char *refusal(const Node *node) {
    const View *weights = &node->sources[0], *input = &node->sources[1], *ids = &node->sources[2];
    if (!is_float_format(weights->format) && !is_block_format(weights->format))
        return "its weights are not floats or blocks";
    if (!is_float_format(input->format) || node->result.format != FORMAT_F32) return "its input is not floats";
    if (!has_dense_rows(weights) || !has_dense_rows(input) || !has_dense_rows(&node->result))
        return "its rows are not dense";
    if (view_rows(&node->result) >= 1 << 24) return "it has 2^24 columns or more";
    if (node->op == OP_MUL_MAT) return NULL;
    if (ids->format != FORMAT_I32 || (input->extent[1] != 1 && input->extent[1] != ids->extent[0]))
        return "its ids have an unexpected type or shape";
    const bool countable =
        larger(weights->extent[2], ids->extent[0]) <= MOST_EXPERTS && ids->extent[1] < 1 << (31 - PAIR_TOKEN_SHIFT);
    return countable ? NULL : "it has more than 4095 experts or 2^19 tokens";
}

static bool weights_aligned(const View *weights) { return weights->extent[0] % 8 == 0 && rows_aligned(weights, 16); }

bool products_combine(const Node *a, const Node *b) {
    const View *x = &a->sources[0], *y = &b->sources[0];
    const bool alike = is_block_format(x->format) ? is_block_format(y->format)
                                                  : x->format == y->format && weights_aligned(x) == weights_aligned(y);
    return a->op == b->op && alike && x->tiled == y->tiled && x->extent[2] == y->extent[2] &&
           x->extent[3] == y->extent[3] && same_view(&a->sources[2], &b->sources[2]);
}

// From (element, slot, token) to (element, column, slot, token).
static void spread_slots(u64 *stride) { stride[3] = stride[2], stride[2] = stride[1], stride[1] = 0; }

static u64 matrix_bands(const Node *node, u64 multiple) {
    return round_up(divide_up(node->result.extent[0], BAND_ROWS), multiple);
}

u64 product_bands(const Product *p, u64 multiple) {
    u64 bands = 0;
    for (u32 m = 0; m < (p->fusion->gated ? 1 : p->fusion->count); m++) bands += matrix_bands(p->nodes[m], multiple);
    return bands;
}

static void describe_steps(Builder *b, const Product *p, Step *into) {
    const Fusion *fusion = p->fusion;
    StepList steps = {.steps = into};
    for (u32 m = 0; m < fusion->count; m++)
        add_chain_steps(b, &steps, &fusion->after[m], m, fusion->gated ? chain_end(&fusion->after[1]) : NO_NODE);
    for (u32 i = 0; p->routes && i < steps.count; i++)
        if (!(steps.codes[i] & STEP_PICKS)) spread_slots(into[i].operand.stride);
    define_steps(b, &steps);
}

void start_product(Builder *b, const char *kernel, const Product *p, u64 band_multiple, ProductArgs *args) {
    static const char *const FORMATS[] = {"FORMAT_0", "FORMAT_1", "FORMAT_2"}, *const RESULTS[] = {
                                                                                   "RESULT_0", "RESULT_1", "RESULT_2"};
    const Fusion *fusion = p->fusion;
    const View *weights = &p->nodes[0]->sources[0];
    const u64 *batches = p->nodes[0]->result.extent + (p->routes ? 1 : 2);
    start_launch(b, kernel);
    *args = (ProductArgs){.input = {.length = (u32)p->length},
                          .columns = (u32)p->columns,
                          .batches = {(u32)batches[0], (u32)batches[1]},
                          .repeats = {(u32)(batches[0] / weights->extent[2]), (u32)(batches[1] / weights->extent[3])},
                          .bands = (u32)product_bands(p, band_multiple),
                          .splits = 1};
    bool paired = true;
    for (u32 m = 0, first_band = 0; m < MAX_MATRICES; m++) {
        const bool stored = m < (fusion->gated ? 1 : fusion->count);
        const View result = stored ? chain_result(b, &fusion->after[m]) : (View){0};
        constant(b, FORMATS[m], m < fusion->count ? p->nodes[m]->sources[0].format : FORMAT_NONE);
        constant(b, RESULTS[m], result.format);
        if (m >= fusion->count) continue;
        args->matrices[m] = (Matrix){operand_of(b, &p->nodes[m]->sources[0]), operand_of(b, &result),
                                     (u32)p->nodes[m]->result.extent[0], first_band};
        if (p->routes) spread_slots(args->matrices[m].result.stride);
        if (stored) paired &= result.extent[0] % 2 == 0 && rows_aligned(&result, format_bytes(result.format, 2));
        first_band += matrix_bands(p->nodes[m], band_multiple);
    }
    if (p->routes) {
        const Operand ids = operand_of(b, p->routes);
        args->routes =
            (Routes){.ids = {ids.at, {0, 0, ids.stride[0], ids.stride[1]}}, .experts = (u32)weights->extent[2]};
    }
    describe_steps(b, p, args->steps);
    constant(b, "MATRICES", fusion->count);
    constant(b, "GATED", fusion->gated);
    constant(b, "PAIRED", paired);
    constant(b, "ROUTED", p->routes != NULL);
    constant(b, "BATCHED", p->routes || p->batches > 1);
    constant(b, "TILED", p->tiled);
    constant(b, "EARLY", p->early);
    constant(b, "LENGTH", p->tiled || weights->buffer->use == USE_WEIGHTS ? p->length : 0);
    constant(b, "WEIGHTS_ALIGNED", p->dense && weights_aligned(weights));
}

Input describe_input(Builder *b, const Product *p, u32 packing) {
    constant(b, "PACKING", packing);
    constant(b, "INPUT_FORMAT", p->input.format);
    constant(b, "INPUT_ALIGNED",
             weights_aligned(&p->input) && (!p->gain || rows_aligned(p->gain, 16)) &&
                 (!p->bias || rows_aligned(p->bias, 16)));
    constant(b, "NORM", !p->norm ? NO_NORM : p->norm->op == OP_RMS_NORM ? RMS_NORM : LAYER_NORM);
    constant(b, "GAIN", p->gain != NULL);
    constant(b, "BIAS", p->bias != NULL);
    Input input = {operand_of(b, &p->input), p->gain ? address_of(b, p->gain) : 0, p->bias ? address_of(b, p->bias) : 0,
                   p->norm ? float_parameter(p->norm, 0) : 0, (u32)p->length};
    if (p->routes) spread_slots(input.x.stride);
    return input;
}

Packed describe_packed(Builder *b, const PackedInput *packed) {
    return (Packed){address_of(b, &packed->values), address_of(b, &packed->factors), (u32)packed->batch_columns,
                    (u32)packed->columns};
}

bool emit_pack(Builder *b, const Product *p, u32 packing, PackedInput *packed) {
    const u64 tile_bytes = packing == PACK_BYTES ? BYTE_RECORD : packing == PACK_FLOATS ? FLOAT_RECORD : 4 * IMAGE_ROW;
    const u64 *extent = p->nodes[0]->result.extent;
    const u64 most_threads = b->adapter->is_cpu ? 32 : b->adapter->ptx ? 512 : 256;
    const u64 threads = clamped(power_of_two_from(p->tiles * 8), 32, most_threads);
    packed->values = temporary(b, packed->columns * p->tiles * tile_bytes);
    packed->factors = temporary(b, packed->columns * sizeof(float));
    start_launch(b, "pack");
    constant(b, "SORTED", packed->column_of_pair.format != FORMAT_NONE);
    const PackArgs args = {
        describe_input(b, p, packing),
        describe_packed(b, packed),
        address_of(b, &packed->column_of_pair),
        {(u32)p->length, (u32)p->columns, (u32)extent[p->routes ? 1 : 2], (u32)extent[p->routes ? 2 : 3]}};
    const Grid grid = {
        .groups = p->columns * p->batches, .threads = threads, .shared_bytes = 3 * threads / 32 * sizeof(float)};
    return submit_launch(b, grid, &args, sizeof args);
}

static void absorb_prologue(const Builder *b, const Chain *chain, Product *p) {
    p->norm = &b->nodes[chain->nodes[0]];
    const View *source = &p->norm->sources[0];
    p->input = same_extents(source, &p->input) ? *source : reshaped(source, p->input.extent);
    for (u32 i = 1; i < chain->count; i++) {
        const Node *node = &b->nodes[chain->nodes[i]];
        *(node->op == OP_MUL ? &p->gain : &p->bias) = &node->sources[1];
    }
}

// F32 and BF16 weights do not fit halves, so they never take the tile multiply.
static bool suits_tiles(const Builder *b, const Product *p) {
    const View *weights = &p->nodes[0]->sources[0];
    const bool wide = p->routes ? p->batches > weights->extent[2] / 2 && p->routes->extent[1] > 1
                                : p->columns > knob("MV_COLS", MOST_MATVEC_COLUMNS);
    return b->adapter->matrix && wide && (!p->dense || weights->format == FORMAT_F16);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *first = &b->nodes[fusion->after[0].nodes[0]];
    const View *weights = &first->sources[0];
    const bool routed = first->op == OP_MUL_MAT_ID;
    Product p = {.fusion = fusion,
                 .nodes = {first},
                 .input = first->sources[1],
                 .routes = routed ? &first->sources[2] : NULL,
                 .length = weights->extent[0],
                 .tiles = divide_up(weights->extent[0], TILE_LENGTH),
                 .columns = routed ? 1 : first->result.extent[1],
                 .dense = !is_block_format(weights->format),
                 .tiled = weights->tiled,
                 .early =
                     !routed}; // what a graph writes is never tiled, and other weights are only fetched into L2 early
    p.batches = view_rows(&first->result) / p.columns;
    for (u32 m = 0; m < fusion->count; m++) {
        p.nodes[m] = &b->nodes[fusion->after[m].nodes[0]];
        p.slot_bytes = larger(p.slot_bytes, BAND_ROWS * format_bytes(p.nodes[m]->sources[0].format, TILE_LENGTH));
    }
    if (fusion->before[0].count) absorb_prologue(b, &fusion->before[0], &p);
    return suits_tiles(b, &p) ? emit_tile_product(b, &p) : emit_matvec(b, &p);
}

const Family product_family = {refusal, emit};
