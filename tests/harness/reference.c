// The CPU backend rounds the operands of products and attention more coarsely than Kiln may, and overflows where Kiln
// may not. So those two are computed here in F64, and only the other nodes go to the CPU backend.
#include "reference.h"

#include "values.h"

#include <ggml-cpu.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BAND = 16, LANES = 8 };

static double *read_plane(const Tensor *t, int64_t i2, int64_t i3) {
    double *values = allocate(t->ne[0] * t->ne[1] * sizeof *values);
    for (int64_t i1 = 0; i1 < t->ne[1]; i1++) {
        read_row(t, row_at(t, i1, i2, i3), values + i1 * t->ne[0]);
    }
    return values;
}

// BAND interleaved rows give independent sums, which the compiler can vectorize without reordering any.
static void multiply_band(const double *band, const double *column, int64_t depth, float *out, int64_t rows) {
    double sums[BAND] = {};
    for (int64_t k = 0; k < depth; k++) {
        for (int r = 0; r < BAND; r++) {
            sums[r] += band[k * BAND + r] * column[k];
        }
    }
    for (int64_t r = 0; r < rows; r++) {
        out[r] = (float)sums[r];
    }
}

static void multiply_plane(Tensor *node, int64_t i2, int64_t i3) {
    const Tensor *a = node->src[0];
    int64_t depth = a->ne[0];
    int64_t first_row = row_at(a, 0, i2 / (node->ne[2] / a->ne[2]), i3 / (node->ne[3] / a->ne[3]));
    double *columns = read_plane(node->src[1], i2, i3);
    double *row = allocate(depth * sizeof *row);
    double *band = allocate(depth * BAND * sizeof *band);
    for (int64_t top = 0; top < a->ne[1]; top += BAND) {
        int64_t rows = a->ne[1] - top < BAND ? a->ne[1] - top : BAND;
        for (int64_t r = 0; r < rows; r++) {
            read_row(a, first_row + top + r, row);
            for (int64_t k = 0; k < depth; k++) {
                band[k * BAND + r] = row[k];
            }
        }
        for (int64_t n = 0; n < node->ne[1]; n++) {
            float *out = (float *)node->data + row_at(node, n, i2, i3) * node->ne[0] + top;
            multiply_band(band, columns + n * depth, depth, out, rows);
        }
    }
    free(band);
    free(row);
    free(columns);
}

// Separate sums let the compiler vectorize.
static double dot(const double *a, const double *b, int64_t length) {
    double sums[LANES] = {};
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) {
            sums[lane] += a[i + lane] * b[i + lane];
        }
    }
    double total = 0;
    for (; i < length; i++) {
        total += a[i] * b[i];
    }
    for (int lane = 0; lane < LANES; lane++) {
        total += sums[lane];
    }
    return total;
}

static int32_t id_at(const Tensor *ids, int64_t slot, int64_t token) {
    return *(const int32_t *)((const char *)ids->data + slot * ids->nb[0] + token * ids->nb[1]);
}

// Computes the rows of the slots that chose this expert.
static void multiply_expert(Tensor *node, int64_t expert, int64_t i3) {
    const Tensor *x = node->src[1];
    double *weights = nullptr;
    double *column = allocate(x->ne[0] * sizeof *column);
    for (int64_t row = 0; row < ggml_nrows(node); row++) {
        int64_t slot = row % node->ne[1];
        int64_t token = row / node->ne[1];
        if (id_at(node->src[2], slot, token) != expert) {
            continue;
        }
        weights = weights ? weights : read_plane(node->src[0], expert, i3);
        read_row(x, row_at(x, slot % x->ne[1], token, 0), column);
        for (int64_t r = 0; r < node->ne[0]; r++) {
            set_element(node, row * node->ne[0] + r, dot(weights + r * x->ne[0], column, x->ne[0]));
        }
    }
    free(column);
    free(weights);
}

// Rounding could decide a near tie between the last expert chosen and the next, and so fail only on some devices.
static void check_choice_is_clear(const Tensor *chosen) {
    const Tensor *ranking = chosen->src[0];
    int64_t used = chosen->ne[0];
    for (int64_t token = 0; used < ranking->ne[0] && token < ranking->ne[1]; token++) {
        const float *scores = (const float *)ranking->src[0]->data + token * ranking->ne[0];
        double last = scores[id_at(ranking, used - 1, token)];
        if (fabs(last - scores[id_at(ranking, used, token)]) < 2e-5 * fabs(last)) {
            report("token %d has a near tie between experts; rename the case to draw other values", (int)token);
        }
    }
}

static double float_param(const Tensor *node, int index) {
    float value;
    memcpy(&value, &node->op_params[index], sizeof value);
    return value;
}

static double alibi_slope(double max_bias, int64_t head, int64_t heads) {
    double power = exp2(floor(log2((double)heads)));
    double h = (double)head;
    return exp2(-max_bias / power * (h < power ? h + 1 : h - power + 0.5));
}

// On entry `scores` holds the mask's row; on return, the attention weights.
static void weigh_keys(const Tensor *node, int64_t head, const double *query, const double *keys, double *scores) {
    int64_t size = node->src[1]->ne[0];
    int64_t count = node->src[1]->ne[1];
    double scale = float_param(node, 0);
    double slope = alibi_slope(float_param(node, 1), head, node->ne[1]);
    double cap = float_param(node, 2);
    double sink = node->src[4] ? ((const float *)node->src[4]->data)[head] : -INFINITY;
    double top = sink;
    for (int64_t j = 0; j < count; j++) {
        if (isinf(scores[j])) {
            continue;
        }
        double score = scale * dot(query, keys + j * size, size);
        scores[j] = slope * scores[j] + (cap != 0 ? cap * tanh(score / cap) : score);
        top = fmax(top, scores[j]);
    }
    double total = exp(sink - top);
    for (int64_t j = 0; j < count; j++) {
        scores[j] = exp(scores[j] - top);
        total += scores[j];
    }
    for (int64_t j = 0; j < count; j++) {
        scores[j] /= total;
    }
}

// Computes every query head that shares one head of the cache.
static void attend_group(Tensor *node, int64_t group, int64_t sequence) {
    const Tensor *q = node->src[0];
    const Tensor *k = node->src[1];
    const Tensor *mask = node->src[3];
    int64_t size = node->ne[0];
    int64_t ratio = q->ne[2] / k->ne[2];
    double *keys = read_plane(k, group, sequence);
    double *values = read_plane(node->src[2], group, sequence);
    double *query = allocate(q->ne[0] * sizeof *query);
    double *scores = allocate(k->ne[1] * sizeof *scores);
    double *sums = allocate(size * sizeof *sums);
    for (int64_t i = 0; i < ratio * q->ne[1]; i++) {
        int64_t head = group * ratio + i % ratio;
        int64_t token = i / ratio;
        read_row(q, row_at(q, token, head, sequence), query);
        memset(scores, 0, k->ne[1] * sizeof *scores);
        if (mask) {
            read_row(mask, row_at(mask, token, head % mask->ne[2], sequence % mask->ne[3]), scores);
        }
        weigh_keys(node, head, query, keys, scores);
        memset(sums, 0, size * sizeof *sums);
        for (int64_t j = 0; j < k->ne[1]; j++) {
            for (int64_t d = 0, end = scores[j] != 0 ? size : 0; d < end; d++) {
                sums[d] += scores[j] * values[j * size + d];
            }
        }
        for (int64_t d = 0; d < size; d++) {
            set_element(node, row_at(node, head, token, sequence) * size + d, sums[d]);
        }
    }
    free(sums);
    free(scores);
    free(query);
    free(values);
    free(keys);
}

static void for_each_plane(void (*compute)(Tensor *, int64_t, int64_t), Tensor *node, const Tensor *shape) {
    for (int64_t i3 = 0; i3 < shape->ne[3]; i3++) {
        for (int64_t i2 = 0; i2 < shape->ne[2]; i2++) {
            compute(node, i2, i3);
        }
    }
}

void compute_reference(struct ggml_cgraph *graph) {
    ggml_backend_t cpu = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(cpu, 1); // Shards run side by side.
    struct ggml_context *ctx = new_context();
    struct ggml_cgraph *single = ggml_new_graph(ctx);
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        Tensor *node = ggml_graph_node(graph, i);
        if (node->op == GGML_OP_MUL_MAT) {
            for_each_plane(multiply_plane, node, node);
        } else if (node->op == GGML_OP_MUL_MAT_ID) {
            memset(node->data, 0, ggml_nbytes(node)); // For the slots that chose no expert.
            for_each_plane(multiply_expert, node, node->src[0]);
        } else if (node->op == GGML_OP_VIEW && node->src[0]->op == GGML_OP_ARGSORT) {
            check_choice_is_clear(node);
        } else if (node->op == GGML_OP_FLASH_ATTN_EXT) {
            for_each_plane(attend_group, node, node->src[1]);
        } else {
            ggml_graph_clear(single);
            ggml_graph_add_node(single, node);
            CHECK(ggml_backend_graph_compute(cpu, single) == GGML_STATUS_SUCCESS);
        }
    }
    ggml_free(ctx);
    ggml_backend_free(cpu);
}
