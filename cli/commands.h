// A command is a table of its options and a function. Parsing, --help and the man page all come from the table.
#pragma once

#include <stdio.h>

#include "base/types.h"

#define EXIT_USAGE 2
#define MAX_OPTIONS 6

typedef struct {
    const char *name;
    const char *value; // as the help names it; nullptr for a switch
    const char *help;
} Option;

typedef struct {
    const char *options[MAX_OPTIONS]; // in the table's order: the value, "" for a switch, or nullptr if not given
    char **operands;                  // ended by nullptr
} Arguments;

typedef struct {
    const char *name, *summary;
    const char *details; // a paragraph, in lines of up to 100 characters
    Option options[MAX_OPTIONS];
    const char *operand;           // as the help names it; nullptr if it takes none
    bool runs_operands;            // the operand and all that follows are another program's command line
    int (*run)(const Arguments *); // returns the exit status
} Command;

// Ended by nullptr.
extern const Command *const COMMANDS[];

// As in "kiln report [--html FILE] TRACE".
void print_synopsis(FILE *out, const Command *command);

// Prints the complaint and where to find help. The command may be nullptr. Returns EXIT_USAGE.
[[gnu::format(printf, 2, 3)]] int usage_error(const Command *command, const char *format, ...);
