// Rules that give a node a simpler form of the same value. They leave it to simplify.c to remove what nothing reads.
#pragma once

#include "plan/grouping.h"

// A factor that is looked up for each expert becomes an operand that the step picks itself.
void pick_factor(const Grouping *g, i32 n);

// A division of a product's columns, which a later step undoes, becomes a copy. So does that step.
void cancel_division(const Grouping *g, i32 n);

// True if a node after `first`, up to `last`, writes bytes of the view.
bool is_overwritten(const Grouping *g, const View *view, i32 first, i32 last);
