// kernels/attention/heads.cl.
#include "ops/attention/heads.h"

#include <math.h>

#include "ops/ops.h"

#define HEAD_LANES 16
#define PARTS 2                // of a joined head. One is long, and a whole warp shares it
#define LARGEST_LONE_HEAD 8192 // its turns fill 32 KiB of shared memory

enum {
    DIMENSIONS = 1,
    MODE,
    UNROUNDED,
    ORIGINAL_CONTEXT,
    BASE,
    FREQUENCY_SCALE,
    EXTRAPOLATION,
    MAGNITUDE,
    FAST_LAPS,
    SLOW_LAPS,
    FIRST_SECTION,
    FIRST_ROTATED = FIRST_SECTION + 4
};
enum { MODE_ADJACENT = 0, MODE_HALVES = 2, MODE_SECTIONS = 8, MODE_VISION = 24, MODE_INTERLEAVED = 40 };

static u32 sections_of(const Node *rope) {
    switch (rope->parameters[MODE]) {
    case MODE_SECTIONS: return SECTIONS_IN_ORDER;
    case MODE_VISION: return SECTIONS_RESTARTING;
    case MODE_INTERLEAVED: return SECTIONS_INTERLEAVED;
    default: return SECTIONS_NONE;
    }
}

// The vision mode counts pairs where the others count elements.
static u32 rotated_pairs(const Node *rope) {
    return (u32)rope->parameters[DIMENSIONS] / (rope->parameters[MODE] == MODE_VISION ? 1 : 2);
}

bool same_rotation(const Node *a, const Node *b) {
    return !memcmp(a->parameters, b->parameters, sizeof a->parameters) && same_value(&a->sources[1], &b->sources[1]) &&
           same_value(&a->sources[2], &b->sources[2]);
}

// The pair that turns so many times over the context that the model was trained on.
static float pair_turning(const Node *rope, float laps) {
    return (float)rope->parameters[DIMENSIONS] *
           logf((float)rope->parameters[ORIGINAL_CONTEXT] / (laps * 2 * (float)M_PI)) /
           (2 * logf(float_parameter(rope, BASE)));
}

static Rotation rotation_of(Builder *b, const Node *rope) {
    const float dimensions = (float)rope->parameters[DIMENSIONS];
    Rotation r = {.positions = address_of(b, &rope->sources[1]),
                  .factors = address_of(b, &rope->sources[2]),
                  .log2_step = -2 * log2f(float_parameter(rope, BASE)) / dimensions,
                  .frequency_scale = float_parameter(rope, FREQUENCY_SCALE),
                  .extrapolation = float_parameter(rope, EXTRAPOLATION),
                  .magnitude = float_parameter(rope, MAGNITUDE),
                  .pairs = rotated_pairs(rope),
                  .tokens = (u32)rope->result.extent[2]};
    for (int i = 0; i < 4; i++) r.sections[i] = (u16)rope->parameters[FIRST_SECTION + i];
    if (r.extrapolation == 0) return r;
    const float fast = pair_turning(rope, float_parameter(rope, FAST_LAPS)),
                slow = pair_turning(rope, float_parameter(rope, SLOW_LAPS));
    const bool rounds = !rope->parameters[UNROUNDED];
    r.ramp_start = fmaxf(0, rounds ? floorf(fast) : fast);
    r.ramp_slope = 1 / fmaxf(0.001f, fminf(dimensions - 1, rounds ? ceilf(slow) : slow) - r.ramp_start);
    r.magnitude *= 1 - 0.1f * logf(r.frequency_scale);
    return r;
}

bool mixes_in_registers(u64 length, u64 size, const Node *rope) {
    if (rope && rope->parameters[FIRST_ROTATED]) return false;
    if (!rope || rope->parameters[MODE] == MODE_ADJACENT) return size % length == 0;
    return length == size && 2 * (u64)rotated_pairs(rope) == size;
}

const Node *shared_rope(const HeadWork *work, u32 count) {
    for (u32 i = 0; i < count; i++)
        if (work[i].rope) return work[i].rope;
    return nullptr;
}

// Nodes lie in the graph's order.
static u64 job_code(const HeadWork *w) {
    return w->source.format | (w->hadamard ? __builtin_ctzll(w->hadamard->result.extent[0]) << JOB_MIXED_SHIFT : 0) |
           (w->norm ? JOB_NORMS : 0) | (w->gain ? JOB_GAINS : 0) | (w->rope ? JOB_ROTATES : 0) |
           (w->rows ? JOB_SCATTERS : 0) | (w->rope && w->rope->op == OP_ROPE_BACK ? JOB_REVERSES : 0) |
           (w->rope && w->norm && w->rope < w->norm ? JOB_NORMS_LAST : 0) | (w->factors ? JOB_SCALES : 0);
}

void describe_heads(Builder *b, const HeadWork *work, u32 count, u64 lanes, HeadsArgs *args) {
    static const char *const NAMES[MAX_JOBS] = {"JOB_0", "JOB_1", "JOB_2"};
    static const char *const FORMATS[MAX_JOBS] = {"FORMAT_OF_JOB_0", "FORMAT_OF_JOB_1", "FORMAT_OF_JOB_2"};
    const Node *rope = shared_rope(work, count);
    u64 size = 1;
    for (u32 i = 0; i < count; i++) {
        const HeadWork *w = &work[i];
        const View *by_token = w->rows ? w->rows : w->factors;
        args->jobs[i] = (HeadJob){.source = operand_of(b, &w->source),
                                  .result = operand_of(b, &w->result),
                                  .gain = w->gain ? address_of(b, &w->gain->sources[1]) : 0,
                                  .by_token = by_token ? address_of(b, by_token) : 0,
                                  .epsilon = w->norm ? float_parameter(w->norm, 0) : 0,
                                  .size = (u32)w->source.extent[0],
                                  .heads = (u32)w->source.extent[1]};
        constant(b, NAMES[i], job_code(w));
        constant(b, FORMATS[i], w->result.format);
        size = larger(size, w->source.extent[0]);
    }
    for (u32 i = count; i < MAX_JOBS; i++) constant(b, NAMES[i], 0), constant(b, FORMATS[i], FORMAT_NONE);
    if (rope) args->rotation = rotation_of(b, rope);
    constant(b, "HEAD_LANES", lanes);
    constant(b, "HEAD_PAIRS", divide_up(size, 2 * lanes));
    constant(b, "HALVES_PAIR", rope && rope->parameters[MODE] != MODE_ADJACENT);
    constant(b, "FIRST_ROTATED", rope ? rope->parameters[FIRST_ROTATED] : 0);
    constant(b, "SECTIONS", rope ? sections_of(rope) : SECTIONS_NONE);
    constant(b, "FACTORS", rope && rope->sources[2].format);
}

bool emit_heads(Builder *b, const HeadWork *work, u32 count) {
    const u64 threads = b->adapter->is_cpu ? 32 : 128, tokens = work->source.extent[2] * work->source.extent[3];
    const bool few = work->source.extent[0] >= 64 && tokens * work->source.extent[1] <= 4 * (u64)b->adapter->units;
    const u64 lanes = work->source.extent[0] > LARGEST_HEAD ? threads // such a rope exchanges nothing
                      : count == PARTS || few               ? 32
                                                            : HEAD_LANES;
    const u64 rounds = divide_up(work->source.extent[1], threads / lanes);
    start_launch(b, "heads");
    HeadsArgs args = {.tokens = (u32)work->source.extent[2],
                      .shares = (u32)clamped(16 * (u64)b->adapter->units / tokens, 1, rounds + count - 1)};
    describe_heads(b, work, count, lanes, &args);
    u64 size = 0;
    bool rounds_blocks = false;
    for (u32 i = 0; i < count; i++) {
        size = larger(size, round_up(work[i].source.extent[0], 2 * lanes));
        rounds_blocks |= is_block_format(work[i].result.format);
    }
    const Node *rope = shared_rope(work, count);
    constant(b, "EARLY_TURNS",
             b->adapter->dependent_launch && rope &&
                 reads_all_early(b, (const View *[]){&rope->sources[1], &rope->sources[2]}, 2));
    const u64 exchanged = rounds_blocks ? threads / lanes * size : 0;
    const Grid grid = {.groups = tokens * args.shares,
                       .threads = threads,
                       .shared_bytes = (2 * (u64)args.rotation.pairs + exchanged) * sizeof(float)};
    return submit_launch(b, grid, &args, sizeof args);
}

View queries_by_head(const View *queries) {
    View by_head = *queries;
    by_head.extent[1] = queries->extent[2], by_head.extent[2] = queries->extent[1];
    by_head.stride[1] = queries->stride[2], by_head.stride[2] = queries->stride[1];
    return by_head;
}

View merged_sequences(const View *heads) {
    return reshaped(heads, (const u64[]){heads->extent[0], heads->extent[1], heads->extent[2] * heads->extent[3], 1});
}

View part_as_heads(const View *source, const View *part) {
    View heads = *source;
    if (part->extent[1] == 1 && view_rows(source) == source->extent[1])
        heads.extent[2] = source->extent[1], heads.stride[2] = source->stride[1], heads.extent[1] = 1;
    return heads;
}

bool emit_parts(Builder *b, const Fusion *fusion) {
    const Node *join = &b->nodes[fusion->after[0].nodes[0]], *write = chain_node(b, &fusion->after[0], 1);
    View whole = join->result;
    if (write) {
        whole = reshaped(&write->result, (const u64[]){whole.extent[0], whole.extent[1], write->result.extent[1], 1});
        whole.stride[2] = write->result.stride[1];
    }
    HeadWork work[PARTS];
    for (int i = 0; i < PARTS; i++) {
        const Node *first = chain_node(b, &fusion->before[i], 0);
        work[i] = (HeadWork){.norm = first && first->op == OP_RMS_NORM ? first : nullptr,
                             .gain = chain_node(b, &fusion->before[i], 1),
                             .rope = first && first->op == OP_ROPE ? first : nullptr,
                             .source = first ? first->sources[0] : join->sources[i],
                             .result = whole,
                             .rows = write ? &write->sources[1] : nullptr};
        if (work[i].norm) work[i].source = part_as_heads(&work[i].source, &join->sources[i]);
        whole.offset += format_bytes(whole.format, join->sources[i].extent[0]);
    }
    return emit_heads(b, work, PARTS);
}

// After an empty section the host does not restart the frequencies of the next.
static bool has_known_sections(const Node *node) {
    const i32 *sections = &node->parameters[FIRST_SECTION];
    u64 total = 0;
    for (int i = 0; i < 4; i++) {
        total += (u32)sections[i];
        if (i && sections[i] && !sections[i - 1] && sections_of(node) == SECTIONS_RESTARTING) return false;
    }
    if (sections_of(node) == SECTIONS_NONE) return !total;
    return total && total <= node->result.extent[0] && node->sources[1].extent[0] == 4 * node->result.extent[2];
}

static const char *refusal(const Node *node) {
    const View *source = &node->sources[0], *positions = &node->sources[1], *factors = &node->sources[2];
    if (node->parameters[MODE] != MODE_ADJACENT && node->parameters[MODE] != MODE_HALVES && !sections_of(node))
        return "it has a mode that Kiln does not have";
    if (!has_known_sections(node)) return "it has sections that Kiln does not know";
    if (node->parameters[0] || (u32)node->parameters[UNROUNDED] > 1)
        return "it has a parameter that Kiln does not know";
    if (!is_float_format(source->format) || !is_float_format(node->result.format) || !has_dense_rows(source) ||
        !has_dense_rows(&node->result))
        return "it takes dense rows of floats";
    if (positions->format != FORMAT_I32 || !has_dense_rows(positions) ||
        (factors->format && (factors->format != FORMAT_F32 || !has_dense_rows(factors))))
        return "its positions or frequency factors are not dense";
    if (factors->format && factors->extent[0] < rotated_pairs(node)) return "it has too few frequency factors";
    if (node->parameters[DIMENSIONS] % 2 ||
        (u32)node->parameters[FIRST_ROTATED] + 2 * (u64)rotated_pairs(node) > source->extent[0])
        return "it rotates more than a head, or half a pair";
    return source->extent[0] > LARGEST_LONE_HEAD ? "its heads are larger than 8192" : nullptr;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Chain *norm = &fusion->before[0];
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const HeadWork work = {.norm = chain_node(b, norm, 0),
                           .gain = chain_node(b, norm, 1),
                           .rope = node,
                           .source = norm->count ? b->nodes[norm->nodes[0]].sources[0] : node->sources[0],
                           .result = node->result};
    return emit_heads(b, &work, 1);
}

const Family rope_family = {refusal, emit};
