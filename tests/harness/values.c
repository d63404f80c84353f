#include "values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_TENSORS = 512,
    MAX_BLOCK = 256,
    POOL_ELEMENTS = 32768,
    SCALE_GROUP = 16,
};

Random random_from(const char *name, int step) {
    Random random = {(uint64_t)step + 1};
    for (; *name; name++) {
        random.state = random.state * 1000003 + (unsigned char)*name;
    }
    return random;
}

// A linear congruential generator; only its upper bits are good.
static uint32_t next(Random *random) {
    random->state = random->state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random->state >> 32);
}

int64_t random_below(Random *random, int64_t bound) {
    return (int64_t)(((uint64_t)next(random) * (uint64_t)bound) >> 32);
}

float random_between(Random *random, float low, float high) {
    return low + (high - low) * (float)(next(random) >> 8) * 0x1p-24F;
}

struct ggml_context *new_context() {
    size_t size = MAX_TENSORS * ggml_tensor_overhead() + 2 * ggml_graph_overhead();
    return ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true});
}

Tensor *new_tensor(struct ggml_context *ctx, Type type, const int64_t ne[GGML_MAX_DIMS]) {
    int64_t sizes[GGML_MAX_DIMS];
    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        sizes[i] = ne[i] ? ne[i] : 1;
    }
    return ggml_new_tensor(ctx, type, GGML_MAX_DIMS, sizes);
}

void set_element(Tensor *t, int64_t index, double value) {
    switch (t->type) {
    case F32: ((float *)t->data)[index] = (float)value; break;
    case F16: ((ggml_fp16_t *)t->data)[index] = ggml_fp32_to_fp16((float)value); break;
    case BF16: ((ggml_bf16_t *)t->data)[index] = ggml_fp32_to_bf16((float)value); break;
    case GGML_TYPE_I8: ((int8_t *)t->data)[index] = (int8_t)value; break;
    case GGML_TYPE_I16: ((int16_t *)t->data)[index] = (int16_t)value; break;
    case I32: ((int32_t *)t->data)[index] = (int32_t)value; break;
    case I64: ((int64_t *)t->data)[index] = (int64_t)value; break;
    default: die("cannot set one element of %s", ggml_type_name(t->type));
    }
}

// Quantizing is slow, so a tensor draws its blocks from a small pool.
static void fill_blocks(Tensor *t, Random *random, float low, float high) {
    int64_t elements = ggml_nelements(t) < POOL_ELEMENTS ? ggml_nelements(t) : POOL_ELEMENTS;
    float *values = allocate(elements * sizeof(float));
    float shrink = 1;
    for (int64_t i = 0; i < elements; i++) {
        // Unless neighbouring groups differ in range, taking the wrong group's scale goes unnoticed.
        if (i % SCALE_GROUP == 0 && low < high) {
            shrink = random_between(random, 0.3F, 1);
        }
        values[i] = shrink * random_between(random, low, high);
    }
    char *pool = allocate(ggml_row_size(t->type, elements));
    ggml_quantize_chunk(t->type, values, pool, 0, 1, elements, nullptr);

    size_t block_size = ggml_type_size(t->type);
    int64_t pool_blocks = elements / ggml_blck_size(t->type);
    for (size_t at = 0, end = ggml_nbytes(t); at < end; at += block_size) {
        memcpy((char *)t->data + at, pool + random_below(random, pool_blocks) * block_size, block_size);
    }
    free(pool);
    free(values);
}

static bool peaks_near_one(Type type, const void *block) {
    float values[MAX_BLOCK], peak = 0;
    ggml_get_type_traits(type)->to_float(block, values, ggml_blck_size(type));
    for (int64_t i = 0, count = ggml_blck_size(type); i < count; i++) {
        peak = isfinite(values[i]) ? fmaxf(peak, fabsf(values[i])) : INFINITY;
    }
    return peak > 0.5F && peak < 4;
}

void fill_random_bits(Tensor *t, Random *random) {
    size_t block_size = ggml_type_size(t->type);
    for (uint8_t *block = t->data, *end = block + ggml_nbytes(t); block < end; block += block_size) {
        do {
            for (size_t i = 0; i < block_size; i++) {
                block[i] = (uint8_t)random_below(random, 256);
            }
        } while (!peaks_near_one(t->type, block));
    }
}

void fill_random(Tensor *t, Random *random, float low, float high) {
    // Quantizing to a grid takes seconds to set up, and may need an importance matrix. These ignore the range.
    if (!strncmp(ggml_type_name(t->type), "iq", 2) && ggml_type_name(t->type)[2] < '4') {
        fill_random_bits(t, random);
        return;
    }
    if (ggml_is_quantized(t->type)) {
        fill_blocks(t, random, low, high);
        return;
    }
    for (int64_t i = 0, count = ggml_nelements(t); i < count; i++) {
        set_element(t, i, random_between(random, low, high));
    }
}

int64_t row_at(const Tensor *t, int64_t i1, int64_t i2, int64_t i3) { return i1 + t->ne[1] * (i2 + t->ne[2] * i3); }

void read_row(const Tensor *t, int64_t row, double *values) {
    const char *at = (const char *)t->data + row % t->ne[1] * t->nb[1] + row / t->ne[1] % t->ne[2] * t->nb[2] +
                     row / t->ne[1] / t->ne[2] * t->nb[3];
    const struct ggml_type_traits *traits = ggml_get_type_traits(t->type);
    for (int64_t i = 0; i < t->ne[0]; i += traits->blck_size, at += t->nb[0]) {
        if (t->type == F32) {
            values[i] = *(const float *)at;
        } else if (t->type == GGML_TYPE_I8) {
            values[i] = *(const int8_t *)at;
        } else if (t->type == GGML_TYPE_I16) {
            values[i] = *(const int16_t *)at;
        } else if (t->type == I32) {
            values[i] = *(const int32_t *)at;
        } else if (t->type == I64) {
            values[i] = (double)*(const int64_t *)at;
        } else {
            float block[MAX_BLOCK];
            traits->to_float(at, block, traits->blck_size);
            for (int64_t j = 0; j < traits->blck_size; j++) {
                values[i + j] = block[j];
            }
        }
    }
}

float neutral_amplitude(int64_t depth) { return sqrtf(3.0F / (float)depth); }
