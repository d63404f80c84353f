#pragma once
#include "args/operand.h"

#define REACH_GROUPS 256u

typedef struct {
    Operand weights;
    Address bias, reaches; // a float2 for each work-group: see reach.cl
    u32 rows, length;
} ReachArgs;
