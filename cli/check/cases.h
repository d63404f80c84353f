// What kiln check computes: an op of each family, fused layers, and each format's products.
#pragma once

#include "check/sheet.h"

#define CASE_BYTES MIB(8)

typedef struct {
    char name[48];
    void (*build)(Sheet *, Format);
    Format format;
    u32 runs;          // only the last counts
    double most_error; // squared, as a share of the squared values
} Case;

// False past the last.
bool case_at(size_t index, Case *found);
