#pragma once
#include "args/operand.h"

// A pass turns each span of a row into a sorted run, of which only the first `kept` places are stored. Between passes
// a run is a list of entries, an order key above an index, and the runs of a row lie min(span, kept) entries apart.
typedef struct {
    Operand source, result;
    u32 extent[4]; // of the op's source
    u32 kept;
    u32 span, source_span; // the latter for a merge
    u32 shares;            // work-groups for each row
} SortArgs;
