#pragma once

#include "suite.h"

// Computes a graph whose tensors are all in host memory.
void compute_reference(struct ggml_cgraph *graph);
