// A host assigns addresses for nodes that run one by one, in order. Fusing changes both, so accesses may collide.
#pragma once

#include "plan/grouping.h"

// Looks at every two nodes that no longer run in order. Where their bytes collide it marks a result that only this
// graph reads as moved, or failing that marks the nodes' fusions as to be dissolved and returns false.
bool settle_hazards(Grouping *g);

// Gives each moved result a place in scratch memory, from `start` on. Returns where they end, or 0 on failure.
u64 place_moved_results(Grouping *g, Buffer *scratch, u64 start);
