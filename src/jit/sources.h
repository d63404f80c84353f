// The files under kernels/, which the build embeds.
#pragma once

#include <stdio.h>

#include "jit/jit.h"

typedef struct {
    const char *path, *text;
} SourceFile;

extern const SourceFile SOURCE_FILES[];
extern const size_t SOURCE_FILE_COUNT;

// Writes the prelude, the variant's block formats and its kernel, with every included file in place, once.
bool write_kernel_source(FILE *out, const Variant *variant);
