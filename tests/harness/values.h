// Writing and reading the elements of tensors in host memory.
#pragma once

#include "suite.h"

#include <stdint.h>

// A size of zero stands for one, so that tables can leave out trailing dimensions.
#define DIMS(...) ((const int64_t[GGML_MAX_DIMS]){__VA_ARGS__})

typedef struct Random {
    uint64_t state;
} Random;

Random random_from(const char *name, int step);
int64_t random_below(Random *random, int64_t bound);
float random_between(Random *random, float low, float high);

// A context for tensors without data.
struct ggml_context *new_context();
Tensor *new_tensor(struct ggml_context *ctx, Type type, const int64_t ne[GGML_MAX_DIMS]);

// These take contiguous tensors.
void fill_random(Tensor *t, Random *random, float low, float high);
// Blocks of any bits that decode to a largest magnitude near one.
void fill_random_bits(Tensor *t, Random *random);
void set_element(Tensor *t, int64_t index, double value);

// Reads one row of any layout. Rows count through dimensions 1, 2 and 3.
void read_row(const Tensor *t, int64_t row, double *values);
int64_t row_at(const Tensor *t, int64_t i1, int64_t i2, int64_t i3);

// The largest weight for which a product over `depth` elements keeps the variance of its input.
float neutral_amplitude(int64_t depth);
