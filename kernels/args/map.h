#pragma once
#include "args/steps.h"

// What an index tensor chooses.
enum { INDEX_NOTHING, INDEX_SOURCE_ROW, INDEX_RESULT_ROW, INDEX_STEP_ROW };

typedef struct {
    Operand source, result, indices;
    u32 extent[4];        // of what is computed
    u32 source_extent[4]; // if the source is RESHAPED or REPEATED
    u32 index_extent[4];
    u64 runs;
    Step steps[MAX_STEPS];
} MapArgs;
