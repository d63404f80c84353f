// The block formats whose levels are unusual. Their weights are random bits, which reach codes that no quantizer picks.
#include "cases.h"

#include <math.h>
#include <string.h>

// By name, since an older host lacks some.
static const char *const names[] = {
    "iq4_nl", "iq4_xs", "iq3_xxs", "iq3_s", "iq2_xxs", "iq2_xs", "iq2_s", "iq1_s",
    "iq1_m",  "tq2_0",  "tq1_0",   "nvfp4", "q1_0",    "q2_0",   nullptr,
};
static const char *const quantized_names[] = {"q4_0",  "q4_1", "q5_0", "q5_1",  "iq4_nl", "mxfp4",
                                              "nvfp4", "q1_0", "q2_0", "tq2_0", "q6_K",   nullptr};

// Where its blocks allow, a row ends in a short tile.
static Tensor *weights(Graph *g, Type type) {
    Tensor *w = matrix(g, type, ggml_blck_size(type) < 256 ? 384 : 512, 48);
    if (g->step == 0) {
        fill_random_bits(w, &g->random);
    }
    return w;
}

static void build_lookup(Graph *g, const void *params) {
    Tensor *table = weights(g, *(const Type *)params);
    expect(g, ggml_get_rows(g->ctx, table, indices(g, I32, DIMS(table->ne[1]), table->ne[1])));
}

// The runner reads the weights back at the end, which undoes their repacking.
static void build_product(Graph *g, const void *params) {
    Tensor *w = weights(g, *(const Type *)params);
    expect(g, ggml_mul_mat(g->ctx, w, input(g, F32, DIMS(w->ne[0], g->step ? 9 : 1))));
}

// Models mix formats among the products that one launch takes.
static void build_mixed(Graph *g, const void *params) {
    Tensor *x = input(g, F32, DIMS(512));
    FOR_EACH(Type, type, *(const Type(*)[3])params) {
        expect(g, ggml_mul_mat(g->ctx, weights(g, *type), x));
    }
}

// Rows run from zeros, which have no peak to scale by, through 2^-16 to 2^15. Halves make values that lie between
// levels.
static void build_cache_write(Graph *g, const void *params) {
    Tensor *cache = input(g, *(const Type *)params, DIMS(512, 40));
    Tensor *rows = input(g, F32, DIMS(512, 33));
    float *values = rows->data;
    for (int i = 0; i < ggml_nelements(rows); i++) {
        int row = i / 512;
        values[i] = row ? ldexpf(ggml_fp16_to_fp32(ggml_fp32_to_fp16(values[i])), row - 17) : 0;
    }
    expect(g, ggml_set_rows(g->ctx, cache, rows, indices(g, I64, DIMS(33), 40)));
}

static bool is_among(Type type, const char *const *list) {
    while (*list && (!ggml_blck_size(type) || strcmp(ggml_type_name(type), *list) != 0)) {
        list++;
    }
    return *list;
}

static void add_format(Type type) {
    const char *name = ggml_type_name(type);
    unsigned flags = type == GGML_TYPE_IQ4_NL || type == GGML_TYPE_IQ2_XS ? SAMPLE : 0;
    add_case((Case){.build = build_lookup, PARAMS(type), F32_LIMIT}, "format/%s/get_rows", name);
    add_case((Case){.build = build_product, PARAMS(type), product_limit(type), flags, .steps = 2}, "format/%s/product",
             name);
}

void add_format_cases() {
    static const Type mixed[3] = {GGML_TYPE_IQ2_XS, GGML_TYPE_IQ3_S, GGML_TYPE_IQ4_XS};
    add_case((Case){.build = build_mixed, PARAMS(mixed), product_limit(mixed[0])}, "format/mixed/product");
    for (Type type = 0; type < GGML_TYPE_COUNT; type++) {
        if (is_among(type, names)) {
            add_format(type);
        }
        if (is_among(type, quantized_names)) {
            // A few of IQ4_NL's fitted scales may round to the next half.
            double limit = type == GGML_TYPE_IQ4_NL ? rounding_limit(F16) : 0;
            unsigned flags = type == GGML_TYPE_IQ4_NL || type == Q6_K ? SAMPLE : 0;
            add_case((Case){.build = build_cache_write, PARAMS(type), limit, flags}, "format/%s/set_rows",
                     ggml_type_name(type));
        }
    }
}
