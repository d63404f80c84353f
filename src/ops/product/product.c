#include "ops/product/product.h"

#include "driver/tier.h"
#include "ops/ops.h"
#include "ops/product/joined_input.h"
#include "ops/steps.h"

#define MOST_EXPERTS ((1 << PAIR_TOKEN_SHIFT) - 1)
#define NARROW_COLUMNS 8
#define MOST_PIECES_PACKED 8
#define TALLEST_ROUTER (512 + BAND_ROWS) // with the gate of a shared expert
#define FEWEST_ROUNDED_MULTIPLIES (1 << 26)

static_assert(sizeof(ProductArgs) <= MAX_PORTABLE_ARGS_BYTES, "OpenCL must be able to pass the arguments");

// The coarsest types that the host lets the operands be converted to, by rank. Zero leaves the choice to Kiln.
enum { WEIGHT_RANK = 2, INPUT_RANK };
enum { RANK_F16 = 20, RANK_8_BITS = 30 };

static bool needs_finer_input(const Node *node, i32 rank) {
    return node->parameters[INPUT_RANK] && node->parameters[INPUT_RANK] < rank;
}

static const char *refusal(const Node *node) {
    const View *weights = &node->sources[0], *input = &node->sources[1], *ids = &node->sources[2];
    if (!is_float_format(weights->format) && !is_block_format(weights->format))
        return "its weights are not floats or blocks";
    if (!is_float_format(input->format) || node->result.format != FORMAT_F32) return "its input is not floats";
    if (!has_dense_rows(weights) || !has_dense_rows(input) || !has_dense_rows(&node->result))
        return "its rows are not dense";
    if (node->parameters[WEIGHT_RANK] || (is_block_format(weights->format) && needs_finer_input(node, RANK_8_BITS)))
        return "it asks for more precision than 8-bit inputs have";
    if (view_rows(&node->result) >= 1 << 24) return "it has 2^24 columns or more";
    if (node->op == OP_MUL_MAT) return nullptr;
    if (ids->format != FORMAT_I32 || (input->extent[1] != 1 && input->extent[1] != ids->extent[0]))
        return "its ids have an unexpected type or shape";
    const bool countable =
        larger(weights->extent[2], ids->extent[0]) <= MOST_EXPERTS && ids->extent[1] < 1 << (31 - PAIR_TOKEN_SHIFT);
    return countable ? nullptr : "it has more than 4095 experts or 2^19 tokens";
}

bool has_aligned_runs(const View *view) { return view->extent[0] % 8 == 0 && rows_aligned(view, 16); }

bool takes_halves(const Node *product) {
    const View *weights = &product->sources[0];
    return weights->format == FORMAT_F16 && has_aligned_runs(weights) && !needs_finer_input(product, RANK_F16);
}

bool products_combine(const Node *a, const Node *b) {
    const View *x = &a->sources[0], *y = &b->sources[0];
    const bool alike = is_block_format(x->format)
                           ? is_block_format(y->format)
                           : x->format == y->format && has_aligned_runs(x) == has_aligned_runs(y);
    return a->op == b->op && alike && a->parameters[INPUT_RANK] == b->parameters[INPUT_RANK] && x->tiled == y->tiled &&
           x->extent[2] == y->extent[2] && x->extent[3] == y->extent[3] && same_value(&a->sources[2], &b->sources[2]);
}

// From (element, slot, token) to (element, column, slot, token).
static void spread_slots(u64 *stride) { stride[3] = stride[2], stride[2] = stride[1], stride[1] = 0; }

static u64 matrix_bands(const Product *p, u32 m, u64 multiple) {
    return round_up(divide_up(p->weights[m].extent[1], p->band_height), multiple);
}

u64 product_bands(const Product *p, u64 multiple) {
    u64 bands = 0;
    for (u32 m = 0; m < (p->gated ? 1 : p->count); m++) bands += matrix_bands(p, m, multiple);
    return bands;
}

// NVIDIA's cards can from compute capability 8.0 on.
static bool multiplies_bfloats(const Builder *b, const Product *p) {
    return p->weights[0].format == FORMAT_BF16 && (!b->adapter->ptx || b->adapter->ptx >= 80);
}

static bool varies_by_column(const Product *p, const u64 *stride) {
    return p->routes ? stride[2] || stride[3] : stride[1];
}

static void describe_steps(Builder *b, const Product *p, Step *into) {
    const Fusion *fusion = p->fusion;
    const i32 joined = fusion->form == FORM_GATED    ? chain_end(&fusion->after[1])
                       : fusion->form == FORM_HALVED ? fusion->after[0].nodes[0]
                                                     : NO_NODE;
    StepList steps = {.steps = into};
    for (u32 m = 0; m < fusion->count; m++) add_chain_steps(b, &steps, &fusion->after[m], m, joined);
    for (u32 i = 0; p->routes && i < steps.count; i++)
        if (!(steps.codes[i] & STEP_PICKS)) spread_slots(into[i].operand.stride);
    if (fusion->form == FORM_SUMMED) add_chain_steps(b, &steps, &fusion->after[1], 1, NO_NODE);
    define_steps(b, &steps);
    u64 row_steps = 0;
    for (u32 i = 0; i < steps.count; i++)
        row_steps |= (u64)((steps.codes[i] & STEP_PICKS) || !varies_by_column(p, into[i].operand.stride)) << i;
    constant(b, "ROW_STEPS", row_steps);
}

void start_product(Builder *b, const char *kernel, const Product *p, u64 band_multiple, ProductArgs *args) {
    static const char *const FORMATS[] = {"FORMAT_0", "FORMAT_1", "FORMAT_2"};
    static const char *const RESULTS[] = {"RESULT_0", "RESULT_1", "RESULT_2"};
    const View *weights = &p->weights[0];
    const u64 *batches = p->first->result.extent + (p->routes ? 1 : 2);
    start_launch(b, kernel);
    *args = (ProductArgs){.input = {.length = (u32)p->length},
                          .columns = (u32)p->columns,
                          .batches = {(u32)batches[0], (u32)batches[1]},
                          .repeats = {(u32)(batches[0] / weights->extent[2]), (u32)(batches[1] / weights->extent[3])},
                          .bands = (u32)product_bands(p, band_multiple),
                          .splits = 1};
    bool paired = true;
    for (u32 m = 0, first_band = 0; m < MAX_MATRICES; m++) {
        const View *result = &p->results[m];
        constant(b, FORMATS[m], p->weights[m].format);
        constant(b, RESULTS[m], result->format);
        args->matrices[m] =
            (Matrix){operand_of(b, &p->weights[m]), operand_of(b, result), (u32)p->weights[m].extent[1], first_band};
        if (p->routes) spread_slots(args->matrices[m].result.stride);
        if (result->format)
            paired &= result->extent[0] % 2 == 0 && rows_aligned(result, format_bytes(result->format, 2));
        first_band += matrix_bands(p, m, band_multiple);
    }
    if (p->routes) args->routes = describe_ids(b, p);
    describe_steps(b, p, args->steps);
    constant(b, "BFLOATS", multiplies_bfloats(b, p));
    constant(b, "MATRICES", p->count);
    constant(b, "BAND_HEIGHT", p->band_height);
    constant(b, "GATED", p->gated);
    constant(b, "PAIRED", paired);
    constant(b, "ROUTED", p->routes != nullptr);
    constant(b, "BATCHED", p->batches > p->slots);
    constant(b, "TILED", p->tiled);
    constant(b, "UNPACKED", p->unpacked);
    constant(b, "UNSCALED", p->unpacked && !p->scales.format);
    constant(b, "LENGTH", p->tiled || weights->buffer->use == USE_WEIGHTS ? p->length : 0);
    constant(b, "WEIGHTS_ALIGNED", p->dense && has_aligned_runs(weights));
}

Routes describe_ids(Builder *b, const Product *p) {
    const Operand ids = operand_of(b, p->routes);
    return (Routes){.ids = {ids.at, {0, 0, ids.stride[0], ids.stride[1]}}, .experts = (u32)p->weights[0].extent[2]};
}

Input describe_input(Builder *b, const Product *p, u32 packing) {
    constant(b, "PACKING", packing);
    constant(b, "INPUT_FORMAT", p->input.format);
    constant(b, "INPUT_ALIGNED",
             has_aligned_runs(&p->input) && (!p->gain || rows_aligned(p->gain, 16)) &&
                 (!p->bias || rows_aligned(p->bias, 16)));
    constant(b, "NORM", !p->norm ? NO_NORM : p->norm->op == OP_RMS_NORM ? RMS_NORM : LAYER_NORM);
    constant(b, "GAIN", p->gain != nullptr);
    constant(b, "BIAS", p->bias != nullptr);
    constant(b, "KEEPS_INPUT", p->kept_input != nullptr);
    Input input = {.x = operand_of(b, &p->input),
                   .gain = p->gain ? address_of(b, p->gain) : 0,
                   .bias = p->bias ? address_of(b, p->bias) : 0,
                   .kept = p->kept_input ? address_of(b, p->kept_input) : 0,
                   .epsilon = p->norm ? float_parameter(p->norm, 0) : 0,
                   .length = (u32)p->length};
    if (p->routes) spread_slots(input.x.stride);
    else if (p->fusion->before[BEFORE_JOIN].count) describe_join(b, p->fusion, &input);
    return input;
}

Packed describe_packed(Builder *b, const PackedInput *packed) {
    return (Packed){address_of(b, &packed->values), address_of(b, &packed->factors), (u32)packed->batch_columns,
                    (u32)packed->columns};
}

bool emit_pack(Builder *b, const Product *p, u32 packing, PackedInput *packed) {
    const u64 tile_bytes = packing == PACK_BYTES ? BYTE_RECORD : packing == PACK_FLOATS ? FLOAT_RECORD : HALF_RECORD;
    const u64 *extent = p->first->result.extent;
    const bool narrow = packing == PACK_HALVES; // then it must fit beside two resident products
    const u64 most_threads = b->adapter->is_cpu ? 32 : b->adapter->ptx && !narrow ? 512 : 256;

    // With many columns, no thread should be idle, so that they all fit the device at once.
    const u64 rounds = divide_up(16 * p->tiles, most_threads);
    const u64 pieces =
        narrow && p->columns <= NARROW_COLUMNS && !p->norm && !p->routes && rounds <= MOST_PIECES_PACKED ? rounds : 1;
    const u64 held = packed->column_of_pair.format || rounds > pieces ? 2 : 1;
    const u64 wanted = packing < PACK_HALVES ? power_of_two_from(32 * p->tiles) : round_up(16 * p->tiles / held, 32);
    const u64 threads = clamped(wanted, 32, most_threads);
    packed->values = temporary(b, packed->columns * p->tiles * tile_bytes);
    packed->factors = temporary(b, packed->columns * sizeof(float));
    start_launch(b, "pack");
    constant(b, "BFLOATS", multiplies_bfloats(b, p));
    constant(b, "DENSE_ORDER", p->dense);
    constant(b, "HELD", held);
    constant(b, "PIECES", pieces);
    constant(b, "SORTED", packed->column_of_pair.format != FORMAT_NONE);
    const PackArgs args = {
        describe_input(b, p, packing),
        describe_packed(b, packed),
        address_of(b, &packed->column_of_pair),
        {(u32)p->length, (u32)p->columns, (u32)extent[p->routes ? 1 : 2], (u32)extent[p->routes ? 2 : 3]}};
    const u64 image_registers = held > 1 ? 0 : p->bias ? 72 : 56;
    const Grid grid = {.groups = p->columns * p->batches * pieces,
                       .threads = threads,
                       .shared_bytes = 3 * threads / 32 * sizeof(float),
                       .registers = narrow                  ? 64
                                    : packing >= PACK_IMAGE ? image_registers
                                                            : 0};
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
    if (p->fusion->keeps_input) p->kept_input = &b->nodes[chain_end(chain)].result;
}

// The gate's two operands say which half of the rows is which.
static void halve_weights(const Node *gate, Product *p) {
    const View whole = p->weights[0];
    for (u32 m = 0; m < 2; m++) {
        p->weights[m] = whole;
        p->weights[m].extent[1] /= 2;
        if (gate->sources[m].offset > gate->sources[!m].offset)
            p->weights[m].offset += p->weights[m].extent[1] * whole.stride[1];
    }
    p->results[0] = gate->result, p->count = 2;
}

static void find_matrices(const Builder *b, const Fusion *fusion, Product *p) {
    for (u32 m = 0; m < fusion->count; m++) {
        p->weights[m] = b->nodes[fusion->after[m].nodes[0]].sources[0];
        if (m == 0 || !p->gated) p->results[m] = chain_result(b, &fusion->after[fusion->form == FORM_SUMMED ? 1 : m]);
        p->slot_bytes = larger(p->slot_bytes, BAND_ROWS * format_bytes(p->weights[m].format, TILE_LENGTH));
    }
    if (fusion->form == FORM_HALVED) halve_weights(&b->nodes[fusion->after[0].nodes[1]], p);
}

static bool is_wide(const Product *p) {
    return p->routes ? p->batches > p->weights[0].extent[2] / 2 && p->routes->extent[1] > 1 : p->columns > 1;
}

// A tile multiply keeps F32's range, but only as many bits as a half has. That is not worth it for a small product, nor
// for what may be a router, whose rounding would change its choice.
static bool multiplies_singles(const Builder *b, const Product *p) {
    const View *weights = &p->weights[0];
    const u64 rows = product_bands(p, 1) * BAND_ROWS;
    return b->adapter->wgmma && weights->format == FORMAT_F32 && has_aligned_runs(weights) &&
           !needs_finer_input(p->first, RANK_F16) && (p->routes ? is_wide(p) : p->columns >= NARROW_COLUMNS) &&
           (p->batches > 1 || rows > TALLEST_ROUTER) &&
           rows * p->length * p->columns * p->batches >= FEWEST_ROUNDED_MULTIPLIES;
}

// The copy engine takes columns where they lie, if they are as wgmma multiplies them.
static bool needs_no_packing(const Builder *b, const Product *p) {
    return b->adapter->wgmma && !p->norm && !p->routes && p->input.format == p->weights[0].format &&
           has_aligned_runs(&p->weights[0]) && rows_aligned(&p->input, 16);
}

static bool launch_product(Builder *b, Product *p) {
    const View *weights = &p->weights[0];
    const bool wide = is_wide(p);
    if (p->fusion->chooses) return emit_matvec(b, p);
    if (b->handover.halves.format && b->handover.halves.producer == p->first->sources[1].producer) {
        p->input = b->handover.halves, p->scales = b->handover.scales, p->unpacked = true;
        b->handover = (Handover){};
        return emit_tile_product(b, p);
    }
    if (multiplies_singles(b, p)) {
        p->unpacked = needs_no_packing(b, p);
        return emit_tile_product(b, p);
    }
    if (has_row_multiply(b->adapter) && (p->routes ? wide : p->columns > NARROW_COLUMNS) &&
        (!p->dense || weights->format == FORMAT_F16) && !needs_finer_input(p->first, RANK_F16))
        return emit_row_product(b, p);
    if (!b->adapter->matrix || !wide || needs_finer_input(p->first, RANK_F16) ||
        (p->dense && weights->format != FORMAT_F16 && !multiplies_bfloats(b, p)))
        return p->dense && !p->routes && p->columns >= NARROW_COLUMNS ? emit_float_product(b, p) : emit_matvec(b, p);
    if (p->batches == 1 && p->columns <= NARROW_COLUMNS) return emit_narrow_product(b, p);
    p->unpacked = needs_no_packing(b, p);
    return emit_tile_product(b, p);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *first = &b->nodes[fusion->after[0].nodes[0]];
    const View *weights = &first->sources[0];
    const bool routed = first->op == OP_MUL_MAT_ID;
    Product p = {.fusion = fusion,
                 .first = first,
                 .count = fusion->count,
                 .input = first->sources[1],
                 .routes = routed ? &first->sources[2] : nullptr,
                 .length = weights->extent[0],
                 .tiles = divide_up(weights->extent[0], TILE_LENGTH),
                 .columns = routed ? 1 : first->result.extent[1],
                 .slots = fusion->form == FORM_SUMMED ? first->result.extent[1] : 1,
                 .choices = fusion->chooses ? b->nodes[chain_end(&fusion->before[1])].result.extent[0] : 0,
                 .band_height = BAND_ROWS,
                 .gated = fusion->form == FORM_GATED || fusion->form == FORM_HALVED,
                 .dense = !is_block_format(weights->format),
                 .tiled = weights->tiled};
    p.batches = view_rows(&first->result) / p.columns;
    find_matrices(b, fusion, &p);
    if (fusion->before[0].count) absorb_prologue(b, &fusion->before[0], &p);
    return launch_product(b, &p);
}

const Family product_family = {refusal, emit};
