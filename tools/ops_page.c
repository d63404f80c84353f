// Prints docs/ops.md: ops and formats from Kiln's tables, and reasons from the texts in its refusal functions.
// Run it in the repository's root.
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/ops.h"

#define LINE_WIDTH 120

#define STEP_FAMILY(name, ...) [OP_##name] = "map",
#define OTHER_FAMILY(name, family, ...) [OP_##name] = #family,
static const char *const FAMILIES[OP_COUNT] = {STEP_OPS(STEP_FAMILY) OTHER_OPS(OTHER_FAMILY)};

static const char INTRODUCTION[] =
    "# Ops and formats\n\n"
    "Generated from Kiln's tables by `cmake --build build --target ops-page`; do not edit.\n\n"
    "Ops have ggml's names, and UNARY and GLU appear as their members. NONE, VIEW, RESHAPE, PERMUTE and TRANSPOSE are\n"
    "always accepted. ggml's scheduler gives a node that Kiln declines to another backend, usually the CPU.\n"
    "Two ops are Kiln's own: HADAMARD is a product with that hint, and MUL_PICKED a MUL by a factor for each "
    "expert.\n\n";

static const char FORMATS_HEADING[] =
    "\n## Formats\n\n"
    "A repacked format is rearranged in place when a product first uses it as weights of a suitable shape. The host\n"
    "still reads and writes ggml's layout. The last column says whether a copy or a cache write converts F32 to it.\n\n"
    "| Format | Values in a block | Bytes in a block | Product weights | Repacked | Made from F32 |\n"
    "|---|---|---|---|---|---|\n";

// The caller frees the text.
static char *read_text(const char *path) {
    FILE *file = fopen(path, "r");
    char *text = nullptr;
    size_t capacity = 0;
    if (!file || getdelim(&text, &capacity, '\0', file) < 0) {
        perror(path);
        exit(1);
    }
    fclose(file);
    return text;
}

// Every string in the functions whose names end in "refusal".
static void print_reasons(const char *text) {
    while ((text = strstr(text, "refusal(const "))) {
        const char *end = strstr(text, "\n}\n");
        for (const char *quote; end && (quote = memchr(text, '"', (size_t)(end - text)));) {
            const int length = (int)strcspn(quote + 1, "\"");
            printf("- %.*s\n", length, quote + 1);
            text = quote + length + 2;
        }
        text++;
    }
}

static void print_ops(const Family *family) {
    int column = 0;
    for (Op op = OP_UNKNOWN + 1; op < OP_COUNT; op++) {
        if (family_of(op) != family) continue;
        const bool wraps = column + (int)strlen(op_name(op)) + 3 > LINE_WIDTH;
        if (column) fputs(wraps ? ",\n" : ", ", stdout);
        column = (column && !wraps ? column + 2 : 0) + printf("%s", op_name(op));
    }
}

static bool print_family(Op op, const glob_t *files) {
    char definition[64];
    snprintf(definition, sizeof definition, "const Family %s_family =", FAMILIES[op]);
    bool found = false;
    for (size_t i = 0; !found && i < files->gl_pathc; i++) {
        char *text = read_text(files->gl_pathv[i]);
        if ((found = strstr(text, definition))) {
            printf("\n### %s\n\n", FAMILIES[op]);
            print_ops(family_of(op));
            if (strstr(text, "refusal(const ")) printf("\n\n`%s` declines a node because:\n", files->gl_pathv[i]);
            putchar('\n');
            print_reasons(text);
        }
        free(text);
    }
    if (!found) fprintf(stderr, "no file in src/ops defines the family %s\n", FAMILIES[op]);
    return found;
}

static bool is_first_of_family(Op op) {
    for (Op earlier = OP_UNKNOWN + 1; earlier < op; earlier++)
        if (family_of(earlier) == family_of(op)) return false;
    return true;
}

static View square(Format format) {
    const View view = {.format = (u16)format, .producer = NO_NODE};
    return reshaped(&view, (const u64[]){TILE_LENGTH, TILE_LENGTH, 1, 1});
}

static const char *yes_if(bool holds) { return holds ? "yes" : "no"; }

static void print_format(Format format) {
    const View floats = square(FORMAT_F32);
    const Node product = {.op = OP_MUL_MAT, .result = floats, .sources = {square(format), floats}, .source_count = 2};
    const Node copy = {.op = OP_CPY, .result = square(format), .sources = {floats}, .source_count = 1};
    printf("| %s | %u | %u | %s | %s | %s |\n", format_name(format), format_shape(format)->weights,
           format_shape(format)->bytes, yes_if(!op_refusal(&product)), yes_if(is_block_format(format)),
           yes_if(!op_refusal(&copy)));
}

int main() {
    char *common = read_text("src/ops/ops.c");
    printf("%s## Ops\n\nKiln has %d ops. Whatever the op, it may decline a node because:\n\n", INTRODUCTION,
           OP_COUNT - 1);
    print_reasons(common);
    free(common);

    glob_t files;
    bool ok = !glob("src/ops/*.c", 0, nullptr, &files) && !glob("src/ops/*/*.c", GLOB_APPEND, nullptr, &files);
    for (Op op = OP_UNKNOWN + 1; ok && op < OP_COUNT; op++) ok = !is_first_of_family(op) || print_family(op, &files);
    globfree(&files);

    fputs(FORMATS_HEADING, stdout);
    for (Format format = FORMAT_F32; format < FORMAT_COUNT; format++) print_format(format);
    return !ok || fflush(stdout);
}
