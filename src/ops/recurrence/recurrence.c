// State-space models, RWKV and linear attention: kernels/recurrence/.
// The result holds the answers of all tokens, and then the states after the last few.
#include "ops/recurrence/recurrence.h"

#include <math.h>

#include "ops/ops.h"
#include "ops/steps.h"

static_assert(sizeof(RecurrenceArgs) <= MAX_PORTABLE_ARGS_BYTES, "OpenCL must be able to pass the arguments");

#define THREADS 128
#define MOST_LANES 16
#define STAGED_LANES 8
#define STAGED_TEAMS ((u64)THREADS / STAGED_LANES)
#define LONGEST_RECORD 512 // floats in a staged token's vectors, which pass through registers
#define LARGEST_SIZE 256   // of a state's row, which must fit in registers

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

static u64 state_elements(const Recurrence *r) {
    const u64 *extent = r->inputs[INPUT_VALUE].extent;
    return r->state.extent[0] * extent[0] * extent[1] * extent[3];
}

bool read_recurrence(const Node *node, Recurrence *r) {
    if (!(node->op == OP_SSM_SCAN          ? read_state_space
          : node->op == OP_GATED_DELTA_NET ? read_delta_rule
                                           : read_flat)(node, r))
        return false;
    const u64 *value = r->inputs[INPUT_VALUE].extent;
    r->answers = reshaped(&node->result, value);
    r->newest_state = reshaped(&node->result, (const u64[]){r->state.extent[0], value[0], value[1], value[3]});
    r->newest_state.offset +=
        (view_elements(&r->answers) + (r->newest_last ? (r->snapshots - 1) * state_elements(r) : 0)) * sizeof(float);
    return true;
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
        if ((source->format != FORMAT_F32 && !is_ids) || !has_dense_rows(source)) return "it takes dense F32 rows";
    }
    Recurrence r;
    if (node->result.format != FORMAT_F32 || !read_recurrence(node, &r) || !has_expected_shapes(node, &r))
        return "it has shapes that Kiln does not know";
    if (state_elements(&r) > UINT32_MAX / 2) return "its states have 2^31 elements or more";
    return r.state.extent[0] > LARGEST_SIZE ? "its state's rows are longer than 256" : nullptr;
}

static bool moves_in_fours(const View *view) { return view->extent[0] % 4 == 0 && rows_aligned(view, 16); }

const View *see_through_lookup(const Node *lookup, int dimension, View *states) {
    const View *cache = &lookup->sources[0];
    states->buffer = cache->buffer, states->offset = cache->offset, states->producer = cache->producer;
    states->extent[dimension] = cache->extent[1], states->stride[dimension] = cache->stride[1];
    return &lookup->sources[1];
}

static void absorb_cache_access(const Builder *b, const Fusion *fusion, Recurrence *r) {
    const Node *lookup = chain_node(b, &fusion->before[BEFORE_LOOKUP], 0),
               *write_back = chain_node(b, &fusion->after[AFTER_WRITE_BACK], 0);
    if (lookup) r->state_ids = see_through_lookup(lookup, 3, &r->state);
    if (write_back) r->newest_state = reshaped(&write_back->result, r->newest_state.extent);
}

static void describe_states(Builder *b, const Recurrence *r, RecurrenceArgs *a) {
    const i64 snapshot_bytes = (i64)(state_elements(r) * sizeof(float));
    View first = r->state, newest = r->newest_state;
    if (r->transposed) {
        first.stride[0] = newest.stride[0] = newest.stride[1];
        first.stride[1] = newest.stride[1] = sizeof(float);
    }
    a->state = operand_of(b, &first), a->newest_state = operand_of(b, &newest);
    a->snapshot_stride = r->newest_last ? -snapshot_bytes : snapshot_bytes;
    a->state_ids = r->state_ids ? address_of(b, r->state_ids) : 0;
    constant(b, "PICKS_STATE", r->state_ids != nullptr);
    constant(b, "ALIGNED_STATE", moves_in_fours(&first) && moves_in_fours(&newest));
}

static void absorb_norms(Builder *b, const Fusion *fusion, Recurrence *r, RecurrenceArgs *a) {
    u32 normed = 0;
    for (u32 i = INPUT_QUERY; r->kind == RECUR_DELTA_RULE && i <= INPUT_KEY; i++) {
        const Chain *chain = &fusion->before[BEFORE_QUERY + i];
        const Node *norm = chain_node(b, chain, 0), *scale = chain_node(b, chain, 1);
        if (!norm) continue;
        const float epsilon = float_parameter(norm, 0);
        a->norms[i] =
            scale ? (Scaling){float_parameter(scale, 0), 1 / (float)a->size, epsilon, 0} : (Scaling){1, 1, 0, epsilon};
        r->inputs[i] = norm->sources[0], normed |= 1 << i;
    }
    constant(b, "NORMED", normed);
}

// Returns where the answers go.
static View absorb_steps(Builder *b, const Fusion *fusion, const Recurrence *r, RecurrenceArgs *a) {
    const Chain *chain = &fusion->after[AFTER_ANSWERS];
    StepList steps = {.steps = a->steps};
    if (chain->count) add_step(b, &steps, chain_node(b, chain, 0), 0, 0, fusion->before[BEFORE_SKIP].nodes[0]);
    add_chain_steps(b, &steps, chain, 0, NO_NODE);
    define_steps(b, &steps);
    return chain->count ? chain_result(b, chain) : r->answers;
}

// The rate's bias and the skip's factors are read with the state, before the wait if one token's launch can.
static void absorb_head_vectors(Builder *b, const Fusion *fusion, Recurrence *r, RecurrenceArgs *a) {
    const Node *add = r->kind == RECUR_STATE_SPACE ? chain_node(b, &fusion->before[BEFORE_RATE], 0) : nullptr,
               *skip = r->kind == RECUR_STATE_SPACE ? chain_node(b, &fusion->before[BEFORE_SKIP], 0) : nullptr;
    if (add) r->inputs[INPUT_RATE] = lifted(&add->sources[0]), a->rate_bias = address_of(b, &add->sources[1]);
    if (skip) a->skip = address_of(b, &skip->sources[1]);
    const View *early[] = {&r->state, r->state_ids, add ? &add->sources[1] : nullptr,
                           skip ? &skip->sources[1] : nullptr};
    constant(b, "RATE_BIAS", add != nullptr);
    constant(b, "SKIP", skip != nullptr);
    constant(b, "EARLY", r->answers.extent[2] == 1 && reads_all_early(b, early, COUNT_OF(early)));
}

typedef struct {
    u64 lanes, runs, rows, shared_bytes; // the last is zero unless tokens are staged
    bool one_decay;
} Shape;

// Two rows for each team halve the reads of shared memory, if that leaves most units a work-group.
static Shape choose_shape(const Adapter *adapter, const Recurrence *r) {
    const u64 *extent = r->answers.extent, runs = divide_up(r->state.extent[0], 4);
    const bool one_decay = r->inputs[INPUT_DECAY].extent[0] == 1 && r->kind != RECUR_RWKV6 && r->kind != RECUR_RWKV7;
    const u64 vectors = r->kind == RECUR_RWKV7 ? 5 : r->kind == RECUR_RWKV6 ? 4 : 3 - one_decay;
    Shape s = {STAGED_LANES, divide_up(runs, STAGED_LANES), 1, 0, one_decay};
    const u64 record = vectors * 4 * s.runs * s.lanes, teams = extent[0] * extent[1] * extent[3];
    if (record <= LONGEST_RECORD * 3 / 4 && extent[0] % (2 * STAGED_TEAMS) == 0 &&
        3 * teams >= 4 * STAGED_TEAMS * adapter->units)
        s.rows = 2;
    s.shared_bytes = STAGED_TEAMS * (record + s.rows * STAGED_TEAMS + 4) * sizeof(float);
    if (extent[2] >= STAGED_TEAMS && r->snapshots == 1 && extent[0] % STAGED_TEAMS == 0 && record <= LONGEST_RECORD &&
        s.shared_bytes + KIB(1) <= adapter->group_shared_bytes)
        return s;
    const u64 lanes = smaller(power_of_two_from(runs), MOST_LANES);
    return (Shape){lanes, divide_up(runs, lanes), 1, 0, one_decay};
}

static bool emit(Builder *b, const Fusion *fusion) {
    Recurrence r;
    if (!read_recurrence(chain_node(b, &fusion->after[AFTER_ANCHOR], 0), &r)) return false;
    const u64 *value = r.answers.extent, *key = r.inputs[INPUT_KEY].extent;
    const Shape s = choose_shape(b->adapter, &r);

    start_launch(b, s.shared_bytes ? "staged_recurrence" : "recurrence");
    RecurrenceArgs args = {.size = (u32)key[0],
                           .snapshots = (u32)r.snapshots,
                           .head_run = r.heads_share_runs ? (u32)(value[1] / key[1]) : 1,
                           .key_heads = (u32)key[1],
                           .sequence_run = (u32)(value[3] / key[3]),
                           .scale = r.scale};
    copy_extents(args.extent, &r.answers);
    absorb_cache_access(b, fusion, &r);
    absorb_norms(b, fusion, &r, &args);
    absorb_head_vectors(b, fusion, &r, &args);
    describe_states(b, &r, &args);
    const View result = absorb_steps(b, fusion, &r, &args);
    args.result = operand_of(b, &result);
    bool aligned = true;
    for (int i = 0; i < INPUT_COUNT; i++) {
        args.inputs[i] = operand_of(b, &r.inputs[i]);
        if (i < INPUT_VALUE && r.inputs[i].extent[0] == key[0]) aligned &= moves_in_fours(&r.inputs[i]);
    }
    constant(b, "KIND", r.kind);
    constant(b, "LANES", s.lanes);
    constant(b, "RUNS", s.runs);
    constant(b, "ONE_TOKEN", value[2] == 1);
    constant(b, "ROWS", s.rows);
    constant(b, "ONE_DECAY", s.one_decay);
    constant(b, "ALIGNED", aligned);
    constant(b, "RESULT_FORMAT", result.format);
    const Grid grid = {divide_up(value[0] * value[1] * value[3], THREADS / s.lanes * s.rows), THREADS, s.shared_bytes,
                       0};
    return submit_launch(b, grid, &args, sizeof args);
}

const Family recurrence_family = {refusal, emit};
