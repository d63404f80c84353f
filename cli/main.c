#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

static int print_overview() {
    puts("Kiln is a GPU backend for llama.cpp, whisper.cpp and other programs built on ggml.\n\n"
         "Usage: kiln COMMAND [OPTION]...\n");
    for (const Command *const *command = COMMANDS; *command; command++)
        printf("  %-9s %s\n", (*command)->name, (*command)->summary);
    puts("\n`kiln COMMAND --help` describes a command, and `kiln --version` prints the version.\n"
         "GGML_KILN_DEVICES chooses devices, as in cuda:1 or opencl:cpu. The default is every GPU.");
    return 0;
}

static int print_help(const Command *command) {
    fputs("Usage: ", stdout);
    print_synopsis(stdout, command);
    printf("\n\n%s.\n%s\n\n", command->summary, command->details);
    for (const Option *o = command->options; o < command->options + MAX_OPTIONS && o->name; o++) {
        const int width = printf("  --%s %s", o->name, o->value ? o->value : "");
        printf("%*s%s\n", width < 24 ? 24 - width : 1, "", o->help);
    }
    puts("  --help                Print this help");
    return 0;
}

// `words` starts with the command's name.
static int run_command(const Command *command, int count, char **words) {
    enum { FIRST_OPTION = 256 };
    struct option known[MAX_OPTIONS + 2] = {{"help", no_argument, nullptr, 'h'}};
    for (int i = 0; i < MAX_OPTIONS && command->options[i].name; i++)
        known[i + 1] =
            (struct option){command->options[i].name, command->options[i].value ? required_argument : no_argument,
                            nullptr, FIRST_OPTION + i};
    Arguments arguments = {};
    for (int found; (found = getopt_long(count, words, command->runs_operands ? "+:h" : ":h", known, nullptr)) != -1;) {
        if (found == 'h') return print_help(command);
        if (found == '?' && optopt && optopt < FIRST_OPTION) return usage_error(command, "unknown option -%c", optopt);
        if (found == '?') return usage_error(command, "unknown option %s", words[optind - 1]);
        const Option *option = &command->options[(found == ':' ? optopt : found) - FIRST_OPTION];
        if (found == ':' || (optarg && (!*optarg || !strcmp(optarg, "--"))))
            return usage_error(command, "--%s needs a %s", option->name, option->value);
        arguments.options[found - FIRST_OPTION] = optarg ? optarg : "";
    }
    arguments.operands = words + optind;
    const int wanted = command->operand != nullptr;
    if (count - optind < wanted) return usage_error(command, "%s needs a %s", command->name, command->operand);
    if (count - optind > wanted && !command->runs_operands)
        return usage_error(command, "unexpected argument '%s'", arguments.operands[wanted]);
    if (!command->runs_operands) unsetenv("GGML_KILN_TRACE"); // or looking for devices would empty that file
    return command->run(&arguments);
}

static int dispatch(int count, char **words) {
    const bool helps = !count || !strcmp(*words, "help") || !strcmp(*words, "--help") || !strcmp(*words, "-h");
    if (helps && count < 2) return print_overview();
    if (!strcmp(*words, "--version")) return puts("kiln " KILN_VERSION) < 0;
    for (const Command *const *command = COMMANDS; *command; command++)
        if (!strcmp(words[helps], (*command)->name))
            return helps ? print_help(*command) : run_command(*command, count, words);
    return usage_error(nullptr, "unknown command '%s'", words[helps]);
}

int main(int count, char **words) {
    const int status = dispatch(count - 1, words + 1);
    if (!fflush(stdout) && !ferror(stdout)) return status;
    perror("kiln: cannot write its output");
    return 1;
}
