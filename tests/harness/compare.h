#pragma once

#include "suite.h"

// These report the first difference, under the label `what`.

// `got` has the layout of `wanted`, which is contiguous. The limit is on the NMSE of the whole; looser ones derived
// from it hold for each row and each element, so that neither can hide in a large tensor.
void compare_values(const char *what, const Tensor *wanted, void *got, double limit);
void compare_bytes(const char *what, const void *wanted, const void *got, size_t size);
// Compares a range of a tensor in any buffer with the same range of `wanted`.
void compare_stored(const char *what, const void *wanted, const Tensor *stored, size_t offset, size_t size);

// The bytes of a tensor in any buffer. The caller frees them.
void *download(const Tensor *t);
void upload(Tensor *t, const void *bytes);
