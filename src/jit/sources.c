#include "jit/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"

// By whole path, or by what follows a slash.
static const SourceFile *find_file(const char *name, size_t length) {
    for (const SourceFile *file = SOURCE_FILES; file < SOURCE_FILES + SOURCE_FILE_COUNT; file++) {
        const size_t own = strlen(file->path);
        if (own >= length && !strncmp(file->path + own - length, name, length) &&
            (own == length || file->path[own - length - 1] == '/'))
            return file;
    }
    return NULL;
}

// Includes are expanded whatever condition they stand under, so a file included under one is included nowhere else.
static bool expand(FILE *out, const char *name, size_t name_length, bool *seen) { // NOLINT(misc-no-recursion)
    static const char INCLUDE[] = "#include \"", ONCE[] = "#pragma once";
    const SourceFile *file = find_file(name, name_length);
    if (!file) return log_error("the kernel file %.*s is not in this build; rebuild Kiln", (int)name_length, name);
    if (seen[file - SOURCE_FILES]) return true;
    seen[file - SOURCE_FILES] = true;
    fprintf(out, "#line 1 \"%s\"\n", file->path);
    int number = 1;
    for (const char *line = file->text; *line; number++) {
        const size_t length = strcspn(line, "\n");
        if (!strncmp(line, INCLUDE, strlen(INCLUDE))) {
            if (!expand(out, line + strlen(INCLUDE), strcspn(line + strlen(INCLUDE), "\""), seen)) return false;
            fprintf(out, "#line %d \"%s\"", number + 1, file->path);
        } else if (strncmp(line, ONCE, strlen(ONCE)) != 0) {
            fwrite(line, 1, length, out);
        }
        fputc('\n', out);
        line += length + (line[length] != 0);
    }
    return true;
}

bool write_kernel_source(FILE *out, const char *name) {
    static const char PRELUDE[] = "prelude/prelude.h";
    char file[64];
    snprintf(file, sizeof file, "%s.cl", name);
    bool *seen = allocate_zeroed(SOURCE_FILE_COUNT, sizeof *seen);
    const bool ok = seen && expand(out, PRELUDE, strlen(PRELUDE), seen) && expand(out, file, strlen(file), seen);
    free(seen);
    return ok;
}
