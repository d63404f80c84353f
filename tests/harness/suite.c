#include "suite.h"

#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CASES = 8192 };

Subject subject = {.plugin = "libggml-kiln.so", .slack = 1, .graphs = 300};

static Case cases[MAX_CASES];
static size_t case_count;
static const char *running = "start-up";
static atomic_bool failed, quiet;

static void print_line(const char *label, const char *format, va_list args) {
    char text[1024];
    vsnprintf(text, sizeof text, format, args);
    fprintf(stderr, "%s %s: %s\n", label, running, text);
}

void report(const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!quiet) {
        print_line("FAIL", format, args);
    }
    va_end(args);
    failed = true;
}

void die(const char *format, ...) {
    va_list args;
    va_start(args, format);
    print_line("kiln-tests stopped in", format, args);
    va_end(args);
    exit(2);
}

bool has_failed() { return failed; }

bool rerun(void (*action)(void *), void *argument) {
    bool verdict = atomic_exchange(&failed, false);
    action(argument);
    return atomic_exchange(&failed, verdict);
}

bool fails_quietly(void (*action)(void *), void *argument) {
    quiet = true;
    bool result = rerun(action, argument);
    quiet = false;
    return result;
}

bool check_that(bool holds, const char *condition, const char *file, int line) {
    if (!holds) {
        const char *slash = strrchr(file, '/');
        report("%s:%d: not true: %s", slash ? slash + 1 : file, line, condition);
    }
    return holds;
}

void *allocate(size_t size) {
    void *memory = calloc(1, size ? size : 1);
    if (!memory) {
        die("no memory for %zu bytes", size);
    }
    return memory;
}

void add_case(Case test, const char *name_format, ...) {
    if (case_count == MAX_CASES) {
        die("too many cases; raise MAX_CASES");
    }
    va_list args;
    va_start(args, name_format);
    vsnprintf(test.name, sizeof test.name, name_format, args);
    va_end(args);
    for (size_t i = 0; i < case_count; i++) {
        if (strcmp(cases[i].name, test.name) == 0) {
            die("two cases are named %s", test.name);
        }
    }
    if (test.params) {
        test.params = memcpy(allocate(test.params_size), test.params, test.params_size);
    }
    cases[case_count++] = test;
}

const Case *all_cases(size_t *count) {
    *count = case_count;
    return cases;
}

// cmocka would go on after a crash, and the next case would wait for ever on a lock that the crash left held.
static void name_crashed_case(int signal_number) {
    const char *parts[] = {signal_number == SIGABRT ? "ABORTED in " : "CRASHED in ", running, "\n"};
    for (size_t i = 0; i < COUNT(parts) && write(STDERR_FILENO, parts[i], strlen(parts[i])) >= 0; i++) {
    }
    raise(signal_number);
}

void begin_case(const Case *test) {
    running = test->name;
    failed = false;
    static const int fatal[] = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    FOR_EACH(int, number, fatal) {
        sigaction(*number, &(struct sigaction){.sa_handler = name_crashed_case, .sa_flags = SA_RESETHAND}, nullptr);
    }
}

void check_one_message(void (*action)(void *), void *argument, const char *word) {
    FILE *capture = tmpfile();
    int original = dup(STDERR_FILENO);
    if (!capture || original < 0 || dup2(fileno(capture), STDERR_FILENO) < 0) {
        die("cannot capture stderr");
    }
    action(argument);
    dup2(original, STDERR_FILENO);
    close(original);

    char text[800] = {};
    ssize_t length = pread(fileno(capture), text, sizeof text - 1, 0);
    fclose(capture);
    if (length <= 0 || strchr(text, '\n') != text + length - 1 || !strstr(text, word) || has_failed()) {
        report("wanted one line with \"%s\" on stderr, got:\n%s", word, text);
    }
}
