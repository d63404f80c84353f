#include <stdio.h>
#include <string.h>

#include "commands.h"

static const char HELP[] = "Kiln is a GPU backend for llama.cpp, whisper.cpp and other programs built on ggml.\n"
                           "\n"
                           "  kiln run [--trace FILE.csv] -- COMMAND...   run a program on Kiln\n"
                           "  kiln devices [--bandwidth]                  list the devices, and measure their memory\n"
                           "  kiln --version\n"
                           "\n"
                           "GGML_KILN_DEVICES chooses devices, as in cuda:1 or opencl:cpu. The default is every GPU.\n";

int usage(const char *complaint, const char *argument) {
    if (!complaint) return fputs(HELP, stdout) < 0;
    fprintf(stderr, "kiln: %s%s; see kiln --help\n", complaint, argument);
    return EXIT_USAGE;
}

int main(int count, char **arguments) {
    const char *command = count > 1 ? arguments[1] : "--help";
    if (!strcmp(command, "run")) return command_run(count - 2, arguments + 2);
    if (!strcmp(command, "devices")) return command_devices(count - 2, arguments + 2);
    if (!strcmp(command, "--version")) return puts("kiln " KILN_VERSION) < 0;
    return usage(!strcmp(command, "--help") || !strcmp(command, "-h") || !strcmp(command, "help") ? NULL
                                                                                                  : "unknown command ",
                 command);
}
