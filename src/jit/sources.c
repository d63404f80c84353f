#include "jit/sources.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "jit/formats.h"

// By whole path, or by what follows a slash.
static const SourceFile *find_file(const char *name, size_t length) {
    for (const SourceFile *file = SOURCE_FILES; file < SOURCE_FILES + SOURCE_FILE_COUNT; file++) {
        const size_t own = strlen(file->path);
        if (own >= length && !strncmp(file->path + own - length, name, length) &&
            (own == length || file->path[own - length - 1] == '/'))
            return file;
    }
    return nullptr;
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

static bool write_file(FILE *out, const char *stem, const char *extension, bool *seen) {
    char name[64];
    snprintf(name, sizeof name, "%s.%s", stem, extension);
    return expand(out, name, strlen(name), seen);
}

static bool write_formats(FILE *out, const Variant *variant, bool *seen) {
    const FormatSet formats = block_formats_of(variant);
    write_format_lists(out, &formats);
    bool ok = write_file(out, "formats/pieces", "h", seen);
    for (Format format = 0; ok && format < FORMAT_COUNT; format++) {
        if (!formats.has[format]) continue;
        write_format_table(out, format);
        ok = write_file(out, format_prefix(format), "h", seen);
    }
    return ok;
}

bool write_kernel_source(FILE *out, const Variant *variant) {
    bool *seen = allocate_zeroed(SOURCE_FILE_COUNT, sizeof *seen);
    const bool ok = seen && write_file(out, "prelude/prelude", "h", seen) && write_formats(out, variant, seen) &&
                    write_file(out, variant->kernel, "cl", seen);
    free(seen);
    return ok;
}
