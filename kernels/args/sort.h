#pragma once
#include "args/operand.h"

typedef struct {
    Operand source, result;
    u32 extent[4]; // of the source
    u32 kept;      // ranks that are stored
    u32 shares;    // work-groups for each row
} SortArgs;
