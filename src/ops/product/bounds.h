// A product that hands over halves must scale each column before it has seen the results: kernels/product/reach.cl.
#pragma once

#include "ops/product/product.h"

// For a bias and an activation, and columns enough to repay reading the weights once more.
bool is_worth_bounding(const Builder *b, const Product *p);

// Into a new temporary. It runs beside the launch that packs.
bool emit_bounds(Builder *b, const Product *p, View *reaches);
