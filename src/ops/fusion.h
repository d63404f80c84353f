// Nodes that run as one. A lone node is a fusion too.
#pragma once

#include "graph/graph.h"

#define MAX_CHAINS 3
#define LONGEST_CHAIN 16

// Each node reads the result of the one before it, and nothing else does.
typedef struct {
    u32 count;
    i32 nodes[LONGEST_CHAIN];
} Chain;

typedef struct {
    // Prologues: for a product its norm, gain and bias; for attention the making of its queries, keys and values.
    Chain before[MAX_CHAINS];

    // Each is an anchor, then its steps, and perhaps a cast. Products that share an input have one each.
    Chain after[MAX_CHAINS];
    u32 count;
    const View *updated; // a source that the kernel itself keeps apart from the result of after[1]
    bool keeps_input;    // the result of before[0] has other readers
    bool keeps_join;     // so has that of before[1], which joins two vectors: see joined_input.h
    bool chooses;        // an expert product also makes the choice of its experts: see choice.h
    enum {
        FORM_PLAIN,
        FORM_GATED,   // the second chain's result is an operand of a step in the first
        FORM_HALVED,  // one product, whose two halves meet in a gate
        FORM_SUMMED,  // one expert product, whose slots before[1] and the anchor of after[1] add up
        FORM_PARTS,   // heads that are joined from two parts: see heads.h
        FORM_CARRIED, // an op with a state: see recurrence.h
        FORM_CHOICE   // a choice of experts: see choice.h
    } form;
} Fusion;

static inline i32 chain_end(const Chain *chain) { return chain->nodes[chain->count - 1]; }
static inline void chain_add(Chain *chain, i32 node) { chain->nodes[chain->count++] = node; }
