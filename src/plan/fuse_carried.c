// A recurrence or a short convolution reads its state from the host's cache, and writes the new one straight back.
// It also absorbs the small ops around it. ops/recurrence/recurrence.h names the chains.
#include "ops/recurrence/recurrence.h"
#include "plan/grouping.h"

static bool is_dense_f32(const View *view) { return view->format == FORMAT_F32 && has_dense_rows(view); }

static i32 find_lookup(const Grouping *g, const View *states, u64 sequences) {
    const i32 n = absorbable(g, states, OP_GET_ROWS);
    if (n == NO_NODE) return NO_NODE;
    const View *cache = &g->nodes[n].sources[0], *ids = &g->nodes[n].sources[1];
    return is_dense_f32(cache) && view_rows(cache) == cache->extent[1] && ids->format == FORMAT_I32 &&
                   has_dense_rows(ids) && has_extents(ids, sequences, 1, 1, 1) && is_contiguous(states)
               ? n
               : NO_NODE;
}

// The copy that reads exactly this part of a result, or the same bytes in another shape.
static i32 find_write_back(const Grouping *g, const View *part) {
    for (i32 n = part->producer + 1; n < g->count && n - part->producer <= REACH; n++) {
        const View *from = &g->nodes[n].sources[0], *to = &g->nodes[n].result;
        if (g->nodes[n].op != OP_CPY || from->producer != part->producer) continue;
        const bool whole =
            same_view(from, part) || (is_contiguous(from) && is_contiguous(part) && from->offset == part->offset &&
                                      view_elements(from) == view_elements(part));
        return whole && is_free(g, n) && to->format == FORMAT_F32 && is_contiguous(to) ? n : NO_NODE;
    }
    return NO_NODE;
}

// One sequence's state is written over the entry that was read, each element by its reader, or over another entry.
// Among several sequences, one might overwrite what another has yet to read.
static bool may_update(const View *cache, int dimension, const View *to, u64 sequences) {
    const u64 stride = cache->stride[dimension];
    return !ranges_overlap(view_range(cache), view_range(to)) ||
           (sequences == 1 && to->offset >= cache->offset && stride >= view_elements(to) * sizeof(float) &&
            (to->offset - cache->offset) % stride == 0);
}

// Where only one of the two can be absorbed, it is the write-back.
static void add_cache_access(const Grouping *g, i32 lookup, i32 write_back, u64 sequences, Fusion *fusion) {
    if (write_back != NO_NODE) chain_add(&fusion->after[AFTER_WRITE_BACK], write_back);
    if (lookup == NO_NODE) return;
    const View *cache = &g->nodes[lookup].sources[0];
    if (write_back != NO_NODE && !may_update(cache, 1, &g->nodes[write_back].result, sequences)) return;
    chain_add(&fusion->before[BEFORE_LOOKUP], lookup);
    fusion->updated = cache;
}

static bool precedes_anchor(const Grouping *, const Chain *chain, const Node *step, const View *operand) {
    return !picks_operand(step->op) && operand->producer < chain->nodes[0];
}

bool fuse_convolution(Grouping *g, i32 n) {
    const View *window = &g->nodes[n].sources[0], *weights = &g->nodes[n].sources[1];
    const i32 joined = window->producer;
    if (!is_free(g, joined) || g->nodes[joined].op != OP_CONCAT || n - joined > REACH) return true;
    const Node *join = &g->nodes[joined];
    const View *history = &join->sources[0];
    View newest = *window;
    newest.offset += join->sources[1].extent[0] * newest.stride[0], newest.extent[0] = history->extent[0];
    const i32 write_back = find_write_back(g, &newest);
    if (absorbable_producer(g, window, 1 + (write_back != NO_NODE)) != joined || !same_view(window, &join->result) ||
        join->parameters[0] != 0 || history->extent[0] + 1 != weights->extent[0] || weights->extent[0] > MOST_TAPS ||
        !is_dense_f32(weights) || !is_dense_f32(&g->nodes[n].result))
        return true;

    Fusion fusion = {.after = {{1, {n}}}, .count = 1, .form = FORM_CARRIED};
    u32 steps_left = MAX_STEPS;
    chain_add(&fusion.before[BEFORE_CONCATENATION], joined);
    add_cache_access(g, find_lookup(g, history, history->extent[2]), write_back, history->extent[2], &fusion);
    extend_chain(g, &fusion.after[AFTER_ANCHOR], &steps_left, precedes_anchor);
    return add_fusion(g, &fusion, n);
}

// An L2 norm, or an RMS norm and a scale.
static void add_norm(const Grouping *g, const View *view, Chain *chain) {
    const i32 scale = absorbable(g, view, OP_SCALE);
    const View *normed = scale == NO_NODE ? view : &g->nodes[scale].sources[0];
    const i32 norm = absorbable(g, normed, scale == NO_NODE ? OP_L2_NORM : OP_RMS_NORM);
    if (norm == NO_NODE || !same_view(normed, &g->nodes[norm].result) || !same_extents(view, normed) ||
        !is_dense_f32(&g->nodes[norm].sources[0]) || (scale != NO_NODE && float_parameter(&g->nodes[scale], 1) != 0))
        return;
    chain_add(chain, norm);
    if (scale != NO_NODE) chain_add(chain, scale);
}

static void add_rate_bias(const Grouping *g, const View *rates, Chain *chain) {
    const i32 n = absorbable(g, rates, OP_ADD);
    if (n == NO_NODE) return;
    const Node *add = &g->nodes[n];
    if (has_extents(&add->result, rates->extent[1], rates->extent[2], rates->extent[3], 1) &&
        is_dense_f32(&add->sources[0]) && is_row_vector(&add->sources[1], &add->result))
        chain_add(chain, n);
}

// Counts the sources that view the result, within reach, and finds the last that is no more than the answers.
static u32 count_answer_readers(const Grouping *g, const View *answers, i32 *last) {
    const Range range = view_range(answers);
    u32 count = 0;
    for (i32 n = answers->producer + 1; n < g->count && n - answers->producer <= REACH; n++)
        for (const View *view = g->nodes[n].sources; view < g->nodes[n].sources + g->nodes[n].source_count; view++)
            if (view->producer == answers->producer && view_range(view).end <= range.end) count++, *last = n;
    return count;
}

static bool exists_before_recurrence(const Grouping *g, const Chain *chain, const Node *step, const View *operand) {
    return !picks_operand(step->op) && operand->producer < g->nodes[chain->nodes[0]].sources[0].producer;
}

// The node is the answers' only reader. If it adds the weighted values, the steps after it are absorbed too.
static void add_skip(const Grouping *g, const Recurrence *r, i32 n, Fusion *fusion) {
    const Node *add = &g->nodes[n];
    const i32 skip = absorbable(g, &add->sources[1], OP_MUL);
    if (!is_free(g, n) || add->op != OP_ADD || skip == NO_NODE || !same_value(&add->sources[0], &r->answers) ||
        !same_extents(&add->sources[1], &r->answers) || !is_dense_f32(&add->result))
        return;
    const View *factors = &g->nodes[skip].sources[1];
    if (!same_value(&g->nodes[skip].sources[0], &r->inputs[INPUT_VALUE]) || factors->format != FORMAT_F32 ||
        !has_extents(factors, 1, r->answers.extent[1], 1, 1) || !is_contiguous(factors) ||
        factors->producer >= r->answers.producer)
        return;
    u32 steps_left = MAX_STEPS - 1;
    chain_add(&fusion->before[BEFORE_SKIP], skip);
    chain_add(&fusion->after[AFTER_ANSWERS], n);
    extend_chain(g, &fusion->after[AFTER_ANSWERS], &steps_left, exists_before_recurrence);
}

bool fuse_recurrence(Grouping *g, i32 n) {
    const Node *node = &g->nodes[n];
    Recurrence r;
    if (!read_recurrence(node, &r)) return true;
    r.answers.producer = r.newest_state.producer = n;
    Fusion fusion = {.after = {{1, {n}}}, .count = 1, .form = FORM_CARRIED};
    const u64 sequences = r.answers.extent[3];

    i32 reader = NO_NODE;
    const u32 readers = count_answer_readers(g, &r.answers, &reader);
    const i32 copy = r.snapshots == 1 && !node->kept ? find_write_back(g, &r.newest_state) : NO_NODE;
    const bool all_known = copy != NO_NODE && node->uses == readers + 1;
    if (r.kind == RECUR_STATE_SPACE) {
        if (all_known && may_update(&r.state, 3, &g->nodes[copy].result, sequences))
            chain_add(&fusion.after[AFTER_WRITE_BACK], copy), fusion.updated = &node->sources[0];
        add_rate_bias(g, &r.inputs[INPUT_RATE], &fusion.before[BEFORE_RATE]);
        if (all_known && readers == 1) add_skip(g, &r, reader, &fusion);
    } else {
        add_cache_access(g, find_lookup(g, &r.state, sequences), all_known ? copy : NO_NODE, sequences, &fusion);
    }
    if (r.kind == RECUR_DELTA_RULE) {
        add_norm(g, &r.inputs[INPUT_QUERY], &fusion.before[BEFORE_QUERY]);
        add_norm(g, &r.inputs[INPUT_KEY], &fusion.before[BEFORE_KEY]);
    }
    if (!add_fusion(g, &fusion, n)) return false;
    g->members[n].held = true;
    g->members[n].unwritten = fusion.after[AFTER_WRITE_BACK].count && fusion.after[AFTER_ANSWERS].count;
    return true;
}
