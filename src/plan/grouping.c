#include "plan/grouping.h"

#include "ops/ops.h"

i32 absorbable_producer(const Grouping *g, const View *view, u32 uses) {
    if (!is_free(g, view->producer)) return NO_NODE;
    const Node *node = &g->nodes[view->producer];
    const bool whole = same_view(view, &node->result) || (is_contiguous(view) && is_contiguous(&node->result) &&
                                                          view_elements(view) == view_elements(&node->result));
    return whole && !node->kept && node->uses == uses && node->result.format == FORMAT_F32 ? view->producer : NO_NODE;
}

const Node *made_by(const Grouping *g, const View *view, Op op, u32 uses) {
    const i32 n = absorbable_producer(g, view, uses);
    return n != NO_NODE && g->nodes[n].op == op ? &g->nodes[n] : nullptr;
}

i32 absorbable(const Grouping *g, const View *view, Op op) {
    return made_by(g, view, op, 1) ? view->producer : NO_NODE;
}

i32 sole_reader(const Grouping *g, i32 n) {
    const Node *node = &g->nodes[n];
    if (node->kept || node->uses != 1 || node->result.format != FORMAT_F32 || !is_free(g, node->first_reader))
        return NO_NODE;
    const View *sources = g->nodes[node->first_reader].sources;
    for (int i = 0; i < 2; i++)
        if (sources[i].producer == n && same_view(&sources[i], &node->result)) return node->first_reader;
    return NO_NODE;
}

static bool is_plain_cast(const Node *node) {
    const View *result = &node->result;
    return is_copy(node->op) && is_float_format(result->format) &&
           (same_extents(result, &node->sources[0]) ? has_dense_rows(result) : is_contiguous(result));
}

void extend_chain(const Grouping *g, Chain *chain, u32 *steps_left, StepRule accepts) {
    for (i32 n; (n = sole_reader(g, chain_end(chain))) != NO_NODE && n - chain->nodes[0] <= REACH;) {
        const Node *node = &g->nodes[n];
        if (is_plain_cast(node)) {
            chain_add(chain, n);
            return;
        }
        const View *operand = &node->sources[node->sources[0].producer == chain_end(chain)];
        if (!is_step(node->op) || !*steps_left || !same_extents(&node->result, &g->nodes[chain_end(chain)].result) ||
            !has_dense_rows(&node->result) || !accepts(g, chain, node, operand))
            return;
        chain_add(chain, n);
        --*steps_left;
    }
}

bool is_member(const Fusion *fusion, i32 n) {
    for (u32 c = 0; c < fusion->count; c++)
        for (u32 i = 0; i < fusion->after[c].count; i++)
            if (fusion->after[c].nodes[i] == n) return true;
    return false;
}

i32 last_member(const Fusion *fusion) {
    i32 last = 0;
    for (u32 c = 0; c < MAX_CHAINS && fusion->after[c].count; c++)
        last = (i32)larger(last, chain_end(&fusion->after[c]));
    return last;
}

static void claim(Grouping *g, const Chain *chain, u8 index, bool written, i32 position) {
    for (u32 i = 0; i < chain->count; i++) {
        Member *member = &g->members[chain->nodes[i]];
        member->fusion = (i32)g->fusions.count, member->position = position, member->chain = index;
        member->held = member->unwritten = i + 1 < chain->count || !written;
    }
}

static bool ends_written(const Fusion *fusion, u8 c) {
    return !(fusion->form == FORM_GATED && c == 1) && !(fusion->form == FORM_SUMMED && c == 0);
}

bool add_fusion(Grouping *g, const Fusion *fusion, i32 position) {
    for (u8 c = 0; c < MAX_CHAINS; c++) {
        const Chain *before = &fusion->before[c];
        const bool needed = c ? fusion->chooses || (c == 1 && fusion->keeps_join) : fusion->keeps_input;
        claim(g, before, MAX_CHAINS, before->count && (g->nodes[chain_end(before)].kept || needed), position);
        claim(g, &fusion->after[c], c, ends_written(fusion, c), position);
    }
    if (fusion->keeps_input) g->members[chain_end(&fusion->before[0])].held = true;
    if (fusion->form == FORM_CHOICE) g->members[chain_end(&fusion->after[0])].held = true;
    if (fusion->chooses || fusion->keeps_join) g->members[chain_end(&fusion->before[1])].held = true;
    return APPEND(g->fusions, *fusion);
}

static bool needs_no_index(const Grouping *, const Chain *, const Node *step, const View *) {
    return !picks_operand(step->op);
}

static bool takes_steps(const Node *node) {
    return (family_of(node->op) == &map_family && node->op != OP_SET_ROWS) || family_of(node->op) == &rows_family;
}

static bool fuse_chain(Grouping *g, i32 n) {
    Fusion fusion = {.after = {{1, {n}}}, .count = 1};
    u32 steps_left = MAX_STEPS - is_step(g->nodes[n].op);
    if (is_free(g, n) && takes_steps(&g->nodes[n])) extend_chain(g, &fusion.after[0], &steps_left, needs_no_index);
    return add_fusion(g, &fusion, chain_end(&fusion.after[0]));
}

// The anchors that absorb the most choose first.
bool group_nodes(Grouping *g) {
    bool ok = true;
    g->fusions.count = 0;
    for (i32 n = 0; n < g->count; n++) {
        Member *m = &g->members[n];
        *m = (Member){.fusion = NO_FUSION,
                      .position = n,
                      .alone = m->alone,
                      .outlives_address = m->outlives_address,
                      .moved = m->outlives_address};
    }
    for (i32 n = 0; ok && n < g->count; n++) {
        if (!is_free(g, n)) continue;
        if (g->nodes[n].op == OP_FLASH_ATTN_EXT) ok = fuse_attention(g, n);
        else if (g->nodes[n].op == OP_SSM_CONV) ok = fuse_convolution(g, n);
        else if (family_of(g->nodes[n].op) == &recurrence_family) ok = fuse_recurrence(g, n);
    }
    for (i32 n = 0; ok && n < g->count; n++) {
        if (g->nodes[n].op == OP_ARGSORT && is_free(g, n)) ok = fuse_choice(g, n);
        else if (g->nodes[n].op == OP_CONCAT && is_free(g, n)) ok = fuse_parts(g, n);
        else if (g->nodes[n].op == OP_ROPE && is_free(g, n)) ok = fuse_rope(g, n);
    }
    for (i32 n = 0; ok && n < g->count; n++)
        if (is_product(g->nodes[n].op) && is_free(g, n)) ok = fuse_products(g, n);
    for (i32 n = 0; ok && n < g->count; n++)
        if (g->members[n].fusion == NO_FUSION) ok = fuse_chain(g, n);
    return ok;
}
