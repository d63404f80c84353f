// Turns the elementwise nodes of a chain into the steps that a kernel applies.
#pragma once

#include "ops/builder.h"

typedef struct {
    Step *steps; // in the launch's arguments
    u32 codes[MAX_STEPS];
    u32 count;
} StepList;

// True if the operand is tiled over the result, rather than equal to it or broadcast.
bool operand_repeats(const View *operand, const View *result);

// `running` is the source that the kernel holds. An operand that `joined` produces is held too.
void add_step(Builder *b, StepList *list, const Node *node, u32 running, u32 owner, i32 joined);

// The nodes after the chain's anchor.
void add_chain_steps(Builder *b, StepList *list, const Chain *chain, u32 owner, i32 joined);

void define_steps(Builder *b, const StepList *list);

// Where the chain's result goes, with the extents of its anchor.
View chain_result(const Builder *b, const Chain *chain);
