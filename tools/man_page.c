// Prints kiln(1), from the table of commands that --help uses too.
#include <stdlib.h>

#include "commands.h"

static const char *const VARIABLES[][2] = {
    {"GGML_KILN_DEVICES",
     "A list of cuda or opencl, each alone or with :gpu, :cpu or :INDEX. The default is every GPU."},
    {"GGML_KILN_CACHE", "The folder for compiled kernels. The default is ggml-kiln in $XDG_CACHE_HOME or ~/.cache."},
    {"GGML_KILN_TRACE", "A file for the trace, ending in .csv or .json."},
    {"GGML_KILN_LOG", "info for the settings, plans and declined ops; debug for every call too."},
    {"GGML_KILN_DISABLE", "A list, for finding a fault: fusion, repack, replay, matrix, subgroups, takeover."},
};

static void print_text(const char *text) {
    for (const char *c = text; *c; c++) {
        if ((c == text || c[-1] == '\n') && (*c == '.' || *c == '\'')) fputs("\\&", stdout);
        if (*c == '-' || *c == '\\') putchar('\\');
        if (*c != '`') putchar(*c);
    }
}

static bool print_command(const Command *command) {
    char *synopsis = nullptr;
    size_t size;
    FILE *text = open_memstream(&synopsis, &size);
    if (!text) return false;
    print_synopsis(text, command);
    fclose(text);
    fputs(".SS ", stdout), print_text(synopsis), puts("");
    free(synopsis);
    print_text(command->summary), puts("."), print_text(command->details), puts("");
    for (const Option *o = command->options; o < command->options + MAX_OPTIONS && o->name; o++) {
        fputs(".TP\n\\fB\\-\\-", stdout), print_text(o->name);
        printf(o->value ? " \\fI%s\\fR\n" : "\\fR\n", o->value);
        print_text(o->help), puts(".");
    }
    return true;
}

int main() {
    puts(".TH KILN 1 \"\" \"kiln " KILN_VERSION "\"\n"
         ".SH NAME\n"
         "kiln \\- run llama.cpp, whisper.cpp and other ggml programs on a GPU\n"
         ".SH SYNOPSIS\n"
         "\\fBkiln\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR]...\n"
         ".br\n"
         "\\fBkiln\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n"
         ".br\n"
         "\\fBkiln \\-\\-version\\fR\n"
         ".SH COMMANDS");
    for (const Command *const *command = COMMANDS; *command; command++)
        if (!print_command(*command)) return 1;
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++)
        printf(".TP\n.B %s\n", VARIABLES[i][0]), print_text(VARIABLES[i][1]), puts("");
    puts(".SH EXIT STATUS\n"
         "0 for success, 1 for a failure, and 2 for a mistake on the command line.\n"
         "\\fBkiln run\\fR gives its program's status, or 127 if that is not found and 126 if it cannot run.\n"
         ".SH EXAMPLES\n"
         ".nf\n"
         "kiln run \\-\\-trace trace.csv \\-\\- llama\\-bench \\-m model.gguf\n"
         "kiln report trace.csv \\-\\-html report.html\n"
         ".fi\n"
         ".SH SEE ALSO\n"
         "The manual, in share/doc/ggml\\-kiln under the folder where Kiln is installed.");
    return 0;
}
