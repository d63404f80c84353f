// State-space models, RWKV and linear attention: kernels/recurrence.cl.
// The result holds the answers of all tokens, and then the states after the last few.
#include "args/recurrence.h"

#include <math.h>

#include "ops/ops.h"

#define THREADS 128
#define MOST_LANES 16
#define LARGEST_SIZE 256 // of a state's row, which must fit in registers

// The views have the dimensions that RecurrenceArgs names. A reader says if the node is what it predicts.
typedef struct {
    u32 kind;
    View inputs[INPUT_COUNT], state;
    const View *state_ids;
    u64 snapshots;
    bool transposed;       // a state's rows, not their elements, are adjacent
    bool newest_last;      // among the snapshots
    bool heads_share_runs; // rather than repeating the keys' heads
    float scale;
} Recurrence;

// Gives a view a first dimension of one element.
static View lifted(const View *v) {
    View result = *v;
    for (int d = 1; d < 4; d++) result.extent[d] = v->extent[d - 1], result.stride[d] = v->stride[d - 1];
    result.extent[0] = 1;
    return result;
}

static bool read_state_space(const Node *node, Recurrence *r) {
    enum { STATE, VALUE, RATE, DECAY, KEY, QUERY, IDS };
    const View *s = node->sources;
    *r = (Recurrence){.kind = RECUR_STATE_SPACE,
                      .inputs = {s[QUERY], s[KEY], s[DECAY], [INPUT_VALUE] = s[VALUE], lifted(&s[RATE])},
                      .state = s[STATE],
                      .state_ids = &s[IDS],
                      .snapshots = larger((u32)node->parameters[0], 1),
                      .heads_share_runs = true,
                      .scale = 1};
    return s[IDS].format == FORMAT_I32 && has_dense_rows(&s[IDS]) && s[IDS].extent[0] == s[VALUE].extent[3];
}

// Hosts that leave the word empty count the snapshots along the state's second dimension, and start from the first.
// Still older ones have a state of four dimensions, but not all in the same order; they fail the last test.
static bool read_delta_rule(const Node *node, Recurrence *r) {
    enum { QUERY, KEY, VALUE, DECAY, RATE, STATE };
    const View *s = node->sources;
    const u64 *extent = s[VALUE].extent;
    *r = (Recurrence){.kind = RECUR_DELTA_RULE,
                      .inputs = {s[QUERY], s[KEY], s[DECAY], [INPUT_VALUE] = s[VALUE], s[RATE]},
                      .state = s[STATE],
                      .snapshots = (u32)node->parameters[0],
                      .scale = 1 / sqrtf((float)extent[0])};
    if (r->snapshots) return s[STATE].extent[3] == extent[3];
    r->snapshots = s[STATE].extent[1], r->newest_last = true;
    r->state = reshaped(&s[STATE], (const u64[]){extent[0], extent[0], extent[1], extent[3]});
    r->state.stride[3] = s[STATE].stride[2];
    const View expected = {.extent = {extent[0] * extent[0] * extent[1], r->snapshots, extent[3], 1}};
    return has_dense_rows(&s[STATE]) && same_extents(&s[STATE], &expected);
}

// These ops have the tokens of all sequences in one dimension, and each sequence's state in one row.
static bool read_flat(const Node *node, Recurrence *r) {
    const View *s = node->sources;
    if (node->op == OP_RWKV_WKV7)
        *r = (Recurrence){.kind = RECUR_RWKV7, .inputs = {s[0], s[2], s[1], s[4], s[5], s[3]}, .state = s[6]};
    else if (node->op == OP_RWKV_WKV6)
        *r = (Recurrence){.kind = RECUR_RWKV6, .inputs = {s[2], s[0], s[4], s[3], [INPUT_VALUE] = s[1]}, .state = s[5]};
    else *r = (Recurrence){.kind = RECUR_GATED, .inputs = {s[2], s[0], s[3], [INPUT_VALUE] = s[1]}, .state = s[4]};
    r->snapshots = 1, r->transposed = r->kind != RECUR_RWKV7;
    r->scale = r->kind == RECUR_GATED ? float_parameter(node, 0) : 1;

    const u64 size = s[0].extent[0], heads = s[0].extent[1], sequences = r->state.extent[1];
    const u64 by_token[] = {size, heads, s[0].extent[2] / sequences, sequences}, by_head[] = {size, heads, 1, 1};
    const u64 by_row[] = {size, size, heads, sequences};
    for (int i = 0; i <= INPUT_COUNT; i++) {
        View *view = i < INPUT_COUNT ? &r->inputs[i] : &r->state;
        if (!view->format) continue;
        const bool constant_in_time = r->kind == RECUR_RWKV6 && i == INPUT_PROBE;
        const View dealt = reshaped(view, view == &r->state ? by_row : constant_in_time ? by_head : by_token);
        if (!is_contiguous(view) || view_elements(view) != view_elements(&dealt)) return false;
        *view = dealt;
    }
    return true;
}

static bool read_node(const Node *node, Recurrence *r) {
    if (node->op == OP_SSM_SCAN) return read_state_space(node, r);
    return node->op == OP_GATED_DELTA_NET ? read_delta_rule(node, r) : read_flat(node, r);
}

static u64 state_elements(const Recurrence *r) {
    const u64 *extent = r->inputs[INPUT_VALUE].extent;
    return r->state.extent[0] * extent[0] * extent[1] * extent[3];
}

static bool has_expected_shapes(const Node *node, const Recurrence *r) {
    const u64 *value = r->inputs[INPUT_VALUE].extent, *key = r->inputs[INPUT_KEY].extent, *state = r->state.extent;
    for (int i = INPUT_DECAY; i < INPUT_COUNT; i++) {
        const u64 *extent = r->inputs[i].extent;
        if (!r->inputs[i].format || i == INPUT_VALUE) continue;
        if (extent[0] != (i == INPUT_RATE || (i == INPUT_DECAY && extent[0] == 1) ? 1 : state[0])) return false;
        for (int d = 1; d < 4; d++)
            if (extent[d] != value[d] && extent[d] != 1) return false;
    }
    return same_extents(&r->inputs[INPUT_QUERY], &r->inputs[INPUT_KEY]) && key[0] == state[0] &&
           value[1] % key[1] == 0 && key[2] == value[2] && value[3] % key[3] == 0 && state[1] == value[0] &&
           state[2] == value[1] && is_contiguous(&node->result) &&
           view_elements(&node->result) == view_elements(&r->inputs[INPUT_VALUE]) + r->snapshots * state_elements(r);
}

static const char *refusal(const Node *node) {
    for (u32 i = 0; i < node->source_count; i++) {
        const View *source = &node->sources[i];
        const bool is_ids = node->op == OP_SSM_SCAN && i + 1 == node->source_count;
        if (!view_elements(source)) return "one of its sources is empty";
        if ((source->format != FORMAT_F32 && !is_ids) || !has_dense_rows(source)) return "it takes dense F32 rows";
    }
    Recurrence r;
    if (node->result.format != FORMAT_F32 || !read_node(node, &r) || !has_expected_shapes(node, &r))
        return "it has shapes that Kiln does not know";
    if (state_elements(&r) > UINT32_MAX / 2) return "its states have 2^31 elements or more";
    return r.state.extent[0] > LARGEST_SIZE ? "its state's rows are longer than 256" : NULL;
}

static bool moves_in_fours(const View *view) { return view->extent[0] % 4 == 0 && rows_aligned(view, 16); }

// Fills in both states, and returns true if they can be moved as vectors.
static bool place_states(Builder *b, const Node *node, const Recurrence *r, RecurrenceArgs *a) {
    const View *value = &r->inputs[INPUT_VALUE];
    const u64 snapshot_bytes = state_elements(r) * sizeof(float);
    View first = r->state;
    View newest = reshaped(&node->result, (const u64[]){a->size, value->extent[0], value->extent[1], value->extent[3]});
    newest.offset += view_elements(value) * sizeof(float) + (r->newest_last ? (r->snapshots - 1) * snapshot_bytes : 0);
    if (r->transposed) {
        first.stride[0] = newest.stride[0] = newest.stride[1];
        first.stride[1] = newest.stride[1] = sizeof(float);
    }
    a->state = operand_of(b, &first), a->newest_state = operand_of(b, &newest);
    a->snapshot_stride = r->newest_last ? -(i64)snapshot_bytes : (i64)snapshot_bytes;
    a->state_ids = r->state_ids ? address_of(b, r->state_ids) : 0;
    return moves_in_fours(&first) && moves_in_fours(&newest);
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    Recurrence r;
    if (!read_node(node, &r)) return false;
    const u64 *value = r.inputs[INPUT_VALUE].extent, *key = r.inputs[INPUT_KEY].extent;
    const u64 runs = divide_up(key[0], 4), lanes = smaller(power_of_two_from(runs), MOST_LANES);
    const View answers = reshaped(&node->result, value);

    start_launch(b, "recurrence");
    RecurrenceArgs args = {.result = operand_of(b, &answers),
                           .size = (u32)key[0],
                           .snapshots = (u32)r.snapshots,
                           .head_run = r.heads_share_runs ? (u32)(value[1] / key[1]) : 1,
                           .key_heads = (u32)key[1],
                           .sequence_run = (u32)(value[3] / key[3]),
                           .scale = r.scale};
    copy_extents(args.extent, &answers);
    bool aligned = true;
    for (int i = 0; i < INPUT_COUNT; i++) {
        args.inputs[i] = operand_of(b, &r.inputs[i]);
        if (i < INPUT_VALUE && r.inputs[i].extent[0] == key[0]) aligned &= moves_in_fours(&r.inputs[i]);
    }
    constant(b, "KIND", r.kind);
    constant(b, "LANES", lanes);
    constant(b, "RUNS", divide_up(runs, lanes));
    constant(b, "ONE_DECAY", r.inputs[INPUT_DECAY].extent[0] == 1);
    constant(b, "PICKS_STATE", r.state_ids != NULL);
    constant(b, "ALIGNED", aligned);
    constant(b, "ALIGNED_STATE", place_states(b, node, &r, &args));
    const Grid grid = {.groups = divide_up(value[0] * value[1] * value[3], THREADS / lanes), .threads = THREADS};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family recurrence_family = {refusal, emit};
