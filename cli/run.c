// Hosts that load their backends heed GGML_BACKEND_PATH. Hosts that link them in do not, and get the preload library.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "commands.h"
#include "trace/trace.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
enum { TRACE };

static bool find_beside_program(const char *name, char *path, size_t size) {
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program))
        return log_error("cannot find its own folder (%s); mount /proc", strerror(errno));
    snprintf(path, size, "%.*s/%s", (int)(strrchr(program, '/') - program), program, name);
    return !access(path, R_OK) ||
           log_error("cannot read %s (%s); keep it in one folder with the kiln command", path, strerror(errno));
}

// LD_PRELOAD cannot name a path with a space or a colon in it, but it can name an open file.
static bool preload(const char *library) {
    const char *earlier = getenv("LD_PRELOAD");
    char open_file[64], *list;
    if (strpbrk(library, " :")) {
        const int file = open(library, O_RDONLY);
        if (file < 0) return log_error("cannot open %s (%s)", library, strerror(errno));
        snprintf(open_file, sizeof open_file, "/proc/%d/fd/%d", (int)getpid(), file);
        library = open_file;
    }
    if (asprintf(&list, "%s%s%s", earlier ? earlier : "", earlier ? ":" : "", library) < 0) return false;
    const bool set = !setenv("LD_PRELOAD", list, 1);
    free(list);
    return set;
}

static int run(const Arguments *arguments) {
    if (arguments->options[TRACE]) setenv("GGML_KILN_TRACE", arguments->options[TRACE], 1);
    const char *trace = getenv("GGML_KILN_TRACE"); // checked here, since some hosts hide their log
    if (trace && trace[strspn(trace, " \t\r\n")] && !trace_path_is_usable(trace)) unsetenv("GGML_KILN_TRACE");
    char plugin[PATH_MAX + 32], loader[PATH_MAX + 32];
    if (!find_beside_program("libggml-kiln.so", plugin, sizeof plugin) ||
        !find_beside_program("libggml-kiln-preload.so", loader, sizeof loader) || !preload(loader) ||
        setenv("GGML_BACKEND_PATH", plugin, 1))
        return EXIT_CANNOT_RUN;
    execvp(*arguments->operands, arguments->operands);
    const int error = errno;
    log_error("cannot run '%s' (%s); give its path, or put its folder in PATH", *arguments->operands, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

const Command RUN_COMMAND = {
    .name = "run",
    .summary = "Run a program that is built on ggml, with Kiln as its GPU backend",
    .details = "The program needs no rebuild and no flag. Its exit status becomes kiln's.",
    .options = {[TRACE] = {"trace", "FILE",
                           "Record every launch: a table in FILE.csv, or a Chrome trace in FILE.json"}},
    .operand = "COMMAND",
    .runs_operands = true,
    .run = run,
};
