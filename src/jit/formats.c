#include "jit/formats.h"

#include <string.h>

FormatSet block_formats_of(const Variant *variant) {
    FormatSet formats = {};
    for (const Constant *c = variant->constants; c < variant->constants + variant->count; c++)
        if (strstr(c->name, "FORMAT") && c->value < FORMAT_COUNT) formats.has[c->value] = is_block_format(c->value);
    return formats;
}

static bool has_planes(Format format) { return format_shape(format)->low_bits; }
static bool lacks_planes(Format format) { return !has_planes(format); }
static bool has_codebook(Format format) { return format_shape(format)->codebook; }

void write_format_lists(FILE *out, const FormatSet *formats) {
    static const struct {
        const char *name;
        bool (*takes)(Format);
    } LISTS[] = {{"USED_FORMATS", is_block_format},
                 {"USED_WITH_PLANES", has_planes},
                 {"USED_WITHOUT_PLANES", lacks_planes},
                 {"USED_WITH_CODEBOOK", has_codebook},
                 {"USED_WITH_GRID", has_grid}};
    for (size_t i = 0; i < COUNT_OF(LISTS); i++) {
        fprintf(out, "#define %s(ROW)", LISTS[i].name);
        for (Format format = 0; format < FORMAT_COUNT; format++)
            if (formats->has[format] && LISTS[i].takes(format)) fprintf(out, " %s", format_row(format));
        fputc('\n', out);
    }
}

void write_format_table(FILE *out, Format format) {
    const LevelTable *table = format_table(format);
    if (!table->count) return;
    fprintf(out, "TABLE u32 %s_table[] = {", format_prefix(format));
    for (u32 i = 0; i < table->count; i++) fprintf(out, "%s%#x,", i % 8 ? "" : "\n", table->words[i]);
    fputs("};\n", out);
}
