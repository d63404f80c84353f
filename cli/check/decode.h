// Block formats on the host, by the kernels' own format headers.
#pragma once

#include "graph/format.h"

// Codebooks and grids come from ggml, and the command has none. Made-up ones exercise the same code.
void invent_level_tables();

float decode_weight(Format format, const u8 *block, u32 i);

// A fixed sequence for each state.
u32 random_word(u64 *state);
