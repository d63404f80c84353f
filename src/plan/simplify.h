// Rewrites a graph, before it is grouped, so that copies and reshapes do not stand between nodes that could fuse.
#pragma once

#include "plan/grouping.h"

// May remove nodes, which renumbers the rest. False only on failure.
bool simplify(Graph *graph, Grouping *g);
