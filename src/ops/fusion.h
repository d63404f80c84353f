// Nodes that run as one. A lone node is a fusion too.
#pragma once

#include "graph/graph.h"

#define MAX_CHAINS 3

// Each node reads the result of the one before it, and nothing else does.
typedef struct {
    u32 count;
    i32 nodes[MAX_STEPS + 2];
} Chain;

typedef struct {
    // Prologues: for a product its norm, gain and bias; for attention the making of its queries, keys and values.
    Chain before[MAX_CHAINS];

    // Each is an anchor, then its steps, and perhaps a cast. Products that share an input have one each.
    Chain after[MAX_CHAINS];
    u32 count;
    bool gated; // the second chain's result is an operand of a step in the first
} Fusion;

static inline i32 chain_end(const Chain *chain) { return chain->nodes[chain->count - 1]; }
static inline void chain_add(Chain *chain, i32 node) { chain->nodes[chain->count++] = node; }
