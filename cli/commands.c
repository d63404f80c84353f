#include "commands.h"

#include <stdarg.h>

extern const Command RUN_COMMAND, DEVICES_COMMAND, CHECK_COMMAND, TUNE_COMMAND, REPORT_COMMAND, CACHE_COMMAND;

const Command *const COMMANDS[] = {&RUN_COMMAND,    &DEVICES_COMMAND, &CHECK_COMMAND, &TUNE_COMMAND,
                                   &REPORT_COMMAND, &CACHE_COMMAND,   nullptr};

void print_synopsis(FILE *out, const Command *command) {
    fprintf(out, "kiln %s", command->name);
    for (const Option *o = command->options; o < command->options + MAX_OPTIONS && o->name; o++)
        fprintf(out, " [--%s%s%s]", o->name, o->value ? " " : "", o->value ? o->value : "");
    if (command->operand) fprintf(out, command->runs_operands ? " -- %s..." : " %s", command->operand);
}

int usage_error(const Command *command, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("kiln: ", stderr);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "; see kiln %s%s--help\n", command ? command->name : "", command ? " " : "");
    va_end(arguments);
    return EXIT_USAGE;
}
