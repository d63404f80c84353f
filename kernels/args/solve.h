#pragma once
#include "args/operand.h"

#define SOLVED_BLOCK 16u

typedef struct {
    Operand matrix, sides, result;
    u32 extent[4]; // of the result: right-hand sides, unknowns, and two dimensions of systems
} SolveArgs;
