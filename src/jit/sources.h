// The files under kernels/, which the build embeds.
#pragma once

#include <stdio.h>

#include "base/types.h"

typedef struct {
    const char *path, *text;
} SourceFile;

extern const SourceFile SOURCE_FILES[];
extern const size_t SOURCE_FILE_COUNT;

// Writes the prelude and the kernel of that name, with every included file in place, once.
bool write_kernel_source(FILE *out, const char *name);
