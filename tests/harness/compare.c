#include "compare.h"

#include "values.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROW_SLACK = 8,
    ELEMENT_SLACK = 100, // Ten standard deviations, for errors at the very limit.
    SHORTEST_ROW = 16,   // A shorter row can be small by chance, so it is judged by the whole tensor's magnitude.
};

typedef struct Row {
    double *wanted;
    double *got;
    double error;
    double energy;
} Row;

static double squared_error(const Row *row, int64_t i) {
    double difference = row->got[i] == row->wanted[i] ? 0 : row->got[i] - row->wanted[i];
    return isnan(difference) ? INFINITY : difference * difference;
}

static double squared_value(const Row *row, int64_t i) {
    return isfinite(row->wanted[i]) ? row->wanted[i] * row->wanted[i] : 0;
}

static void load_row(Row *row, const Tensor *wanted, const Tensor *got, int64_t index) {
    read_row(wanted, index, row->wanted);
    read_row(got, index, row->got);
    row->error = 0;
    row->energy = 0;
    for (int64_t i = 0; i < wanted->ne[0]; i++) {
        row->error += squared_error(row, i);
        row->energy += squared_value(row, i);
    }
}

// The first element that breaks its own limit; else, in a row that errs too much, the first above average; else -1.
static int64_t first_wrong(const Row *row, int64_t length, double mean_energy, double limit, double row_limit) {
    for (int64_t i = 0; i < length; i++) {
        if (squared_error(row, i) > ELEMENT_SLACK * limit * fmax(mean_energy, squared_value(row, i))) {
            return i;
        }
    }
    for (int64_t i = 0; i < length && row->error > row_limit * mean_energy * (double)length; i++) {
        if (squared_error(row, i) > row_limit * mean_energy) {
            return i;
        }
    }
    return -1;
}

static double ratio(double error, double energy) { return error == 0 ? 0 : error / energy; }

void compare_values(const char *what, const Tensor *wanted, void *got, double limit) {
    limit *= subject.slack;
    Tensor result = *wanted;
    result.data = got;
    int64_t length = wanted->ne[0];
    int64_t rows = ggml_nrows(wanted);
    Row row = {.wanted = allocate(length * sizeof(double)), .got = allocate(length * sizeof(double))};

    double error = 0;
    double energy = 0;
    for (int64_t r = 0; r < rows; r++) {
        load_row(&row, wanted, &result, r);
        error += row.error;
        energy += row.energy;
    }
    double nmse = ratio(error, energy);
    if (subject.verbose) {
        printf("    %s: NMSE %.2g, limit %.2g\n", what, nmse, limit);
    }

    // If the whole is over the limit then so is some row, and that row is the one to show.
    double row_limit = nmse > limit ? limit : length >= SHORTEST_ROW ? ROW_SLACK * limit : INFINITY;
    for (int64_t r = 0; r < rows; r++) {
        load_row(&row, wanted, &result, r);
        double mean_energy = length >= SHORTEST_ROW ? row.energy / (double)length : energy / (double)(length * rows);
        int64_t i = first_wrong(&row, length, mean_energy, limit, row_limit);
        if (i >= 0) {
            report("%s: NMSE %.3g (%.3g in the row), limit %.3g; first wrong at [%" PRId64 ",%" PRId64 ",%" PRId64
                   ",%" PRId64 "]: got %.9g, wanted %.9g",
                   what, nmse, ratio(row.error, row.energy), limit, i, r % wanted->ne[1],
                   r / wanted->ne[1] % wanted->ne[2], r / wanted->ne[1] / wanted->ne[2], row.got[i], row.wanted[i]);
            break;
        }
    }
    free(row.got);
    free(row.wanted);
}

void compare_bytes(const char *what, const void *wanted, const void *got, size_t size) {
    if (memcmp(wanted, got, size) == 0) {
        return;
    }
    const unsigned char *w = wanted;
    const unsigned char *g = got;
    size_t i = 0;
    while (w[i] == g[i]) {
        i++;
    }
    report("%s: first wrong at byte %zu of %zu: got 0x%02x, wanted 0x%02x", what, i, size, g[i], w[i]);
}

void compare_stored(const char *what, const void *wanted, const Tensor *stored, size_t offset, size_t size) {
    void *got = allocate(size);
    ggml_backend_tensor_get(stored, got, offset, size);
    compare_bytes(what, (const char *)wanted + offset, got, size);
    free(got);
}

void *download(const Tensor *t) {
    void *bytes = allocate(ggml_nbytes(t));
    ggml_backend_tensor_get(t, bytes, 0, ggml_nbytes(t));
    return bytes;
}

void upload(Tensor *t, const void *bytes) { ggml_backend_tensor_set(t, bytes, 0, ggml_nbytes(t)); }
