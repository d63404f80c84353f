// Codebooks and grids are the host's data. Kiln learns them by having the host decode blocks made for the purpose.
#pragma once

#include "graph/format.h"

// Fills in the format's table, if it needs one, from the host's type of that name. False if the format cannot be used.
bool learn_level_table(Format format, i32 type);
