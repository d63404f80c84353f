#pragma once
#include "args/operand.h"

typedef struct {
    Operand mask, picks, scores, blocks, extras, result;
    u32 mask_extent[4], extent[4];
    u32 pick_count, candidates, block_length, extra_count;
} PicksArgs;
