// What a variant's source says of block formats. Those that it does not use cost it no time to compile.
#pragma once

#include <stdio.h>

#include "graph/format.h"
#include "jit/jit.h"

typedef struct {
    bool has[FORMAT_COUNT];
} FormatSet;

FormatSet block_formats_of(const Variant *variant);

// The macros that kernels/formats/formats.h expects.
void write_format_lists(FILE *out, const FormatSet *formats);

// The array PREFIX_table, if the format has one.
void write_format_table(FILE *out, Format format);
