#include "graph.h"

#include <stdlib.h>

Slot *slot_of(Graph *g, Tensor *t) {
    for (int i = 0; i < g->slot_count; i++) {
        if (g->slots[i].host == t) {
            return &g->slots[i];
        }
    }
    if (g->slot_count == MAX_SLOTS) {
        die("too many tensors; raise MAX_SLOTS");
    }
    g->slots[g->slot_count] = (Slot){.host = t};
    return &g->slots[g->slot_count++];
}

Tensor *owner(Tensor *t) { return t->view_src ? t->view_src : t; }

Tensor *within(Graph *g, Tensor *t, float low, float high) {
    fill_random(owner(t), &g->random, low, high);
    return t;
}

Tensor *input(Graph *g, Type type, const int64_t ne[GGML_MAX_DIMS]) {
    Tensor *t = new_tensor(g->ctx, type, ne);
    t->data = allocate(ggml_nbytes(t));
    ggml_set_input(t);
    slot_of(g, t)->role = INPUT;
    return within(g, t, -1, 1);
}

Tensor *operand(Graph *g, Type type, const int64_t ne[GGML_MAX_DIMS], Layout layout) {
    if (layout == PERMUTED) {
        return ggml_permute(g->ctx, input(g, type, DIMS(ne[0], ne[2], ne[1], ne[3])), 0, 2, 1, 3);
    }
    if (layout == TRANSPOSED) {
        return ggml_transpose(g->ctx, input(g, type, DIMS(ne[1], ne[0], ne[2], ne[3])));
    }
    if (layout == DENSE) {
        return input(g, type, ne);
    }
    int64_t rows = ne[1] ? ne[1] : 1;
    int64_t planes = ne[2] ? ne[2] : 1;
    Tensor *whole = input(g, type, DIMS(ne[0] + 3 * ggml_blck_size(type), rows + 2, planes + 1, ne[3]));
    return ggml_view_4d(g->ctx, whole, ne[0], rows, planes, whole->ne[3], whole->nb[1], whole->nb[2], whole->nb[3],
                        2 * whole->nb[1] + whole->nb[0]);
}

Tensor *kept(Graph *g, Role role, Type type, const int64_t ne[GGML_MAX_DIMS], float low, float high) {
    if (g->kept_count == MAX_KEPT) {
        die("too many weights; raise MAX_KEPT");
    }
    Tensor *t = new_tensor(g->ctx, type, ne);
    Kept *entry = &g->kept[g->kept_count++];
    if (g->step == 0) {
        t->data = allocate(ggml_nbytes(t));
        fill_random(t, &g->random, low, high);
        *entry = (Kept){.role = role, .host = *t, .device = *t};
    } else if (entry->role != role || entry->host.type != type || !ggml_are_same_shape(t, &entry->host)) {
        die("step %d asks for a weight or state that the first step did not", g->step);
    }
    t->data = entry->host.data;
    *slot_of(g, t) = (Slot){.host = t, .role = role, .kept = entry};
    return t;
}

Tensor *matrix(Graph *g, Type type, int64_t depth, int64_t rows) {
    float amplitude = neutral_amplitude(depth);
    return kept(g, WEIGHT, type, DIMS(depth, rows), -amplitude, amplitude);
}

Tensor *gain(Graph *g, int64_t width) { return kept(g, WEIGHT, F32, DIMS(width), 0.5F, 1.5F); }

Tensor *bias(Graph *g, int64_t width) { return kept(g, WEIGHT, F32, DIMS(width), -0.5F, 0.5F); }

Tensor *indices(Graph *g, Type type, const int64_t ne[GGML_MAX_DIMS], int64_t bound) {
    Tensor *t = input(g, type, ne);
    int64_t *deck = allocate(bound * sizeof *deck);
    for (int64_t i = 0; i < bound; i++) {
        deck[i] = i;
    }
    for (int64_t i = 0; i < ggml_nelements(t); i++) {
        int64_t dealt = i % t->ne[0] % bound;
        int64_t pick = dealt + random_below(&g->random, bound - dealt);
        int64_t card = deck[pick];
        deck[pick] = deck[dealt];
        deck[dealt] = card;
        set_element(t, i, (double)card);
    }
    free(deck);
    return t;
}

Tensor *rms_normed(Graph *g, Tensor *x, float eps) {
    return ggml_mul(g->ctx, ggml_rms_norm(g->ctx, x, eps), gain(g, x->ne[0]));
}

Tensor *project(Graph *g, Type type, Tensor *x, int64_t rows) {
    return ggml_mul_mat(g->ctx, matrix(g, type, x->ne[0], rows), x);
}

Tensor *biased(Graph *g, Tensor *x) { return ggml_add(g->ctx, x, bias(g, x->ne[0])); }

void schedule(Graph *g, Tensor *t) {
    if (g->result_count == MAX_RESULTS) {
        die("too many results; raise MAX_RESULTS");
    }
    g->results[g->result_count++] = t;
}

void expect(Graph *g, Tensor *t) {
    schedule(g, t);
    Slot *slot = slot_of(g, owner(t));
    slot->compared = true;
    if (slot->kept) {
        slot->kept->written = true; // Hosts do not flag a cache write as an output.
    } else {
        ggml_set_output(t);
        ggml_set_output(slot->host);
    }
}

void end_with_filler(Graph *g) { expect(g, ggml_neg(g->ctx, input(g, F32, DIMS(1)))); }
