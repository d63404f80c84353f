// A seeded graph, and the ways in which it is bound again from step to step.
#pragma once

#include "harness/graph.h"

enum { MOVES = 20, BINDINGS = 32 };

// The seed alone decides the nodes. Leaving out a move or a binding does not change the others.
typedef struct Recipe {
    int seed;
    Type type;
    bool rich; // Wider, and with every move. Lean graphs share few kernels, so that thousands can run.
    uint64_t omitted_moves, omitted_bindings;
} Recipe;

// Each step takes the next binding that is not omitted.
void build_random(Graph *g, const void *recipe);
