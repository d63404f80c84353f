// kiln-tests: chooses cases, loads the plug-in that lies beside the program, and runs each case as a cmocka test.
#include "cases/cases.h"
#include "harness/runner.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <getopt.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// cmocka 1.1 needs setjmp.h and stdarg.h first.
#include <cmocka.h>

enum { MAX_SKIPS = 16 };

static const char usage[] =
    "Usage: kiln-tests [OPTION]... [PATTERN]...\n"
    "Runs the cases whose names contain any PATTERN, or all. A PATTERN with *, ? or [ must match the whole name.\n"
    "  --skip PATTERN  leave out these cases; may be repeated\n"
    "  --list          print the names and run nothing\n"
    "  --shard I/N     run every Nth case, starting with number I; I counts from 0.\n"
    "                  Skips the cases that need the device's memory to themselves\n"
    "  --quick         skip the cases that are left to a GPU, for their size or their many kernels\n"
    "  --compile-only  run a sample of the cases and check only that they launch\n"
    "  --device NAME   test this device instead of KILN0; CPU tests the suite itself\n"
    "  --plugin FILE   load this file from the program's folder instead of libggml-kiln.so\n"
    "  --slack FACTOR  multiply the error limits, for a device with coarser arithmetic\n"
    "  --graphs N      make N random graphs instead of 300, up to 5000\n"
    "  --no-shrink     report a random graph that fails as it is\n"
    "  --verbose       print each case and its measured error\n";

static struct {
    char **patterns;
    int pattern_count;
    char *skips[MAX_SKIPS];
    int skip_count;
    const char *device;
    unsigned long shard;
    unsigned long shards;
    bool list;
    bool quick;
} options = {.device = "KILN0", .shards = 1};

static int skipped;

static bool parse_shard(const char *text) {
    char *end = nullptr;
    options.shard = strtoul(text, &end, 10);
    if (end == text || *end != '/') {
        return false;
    }
    options.shards = strtoul(end + 1, &end, 10);
    return *end == '\0' && options.shard < options.shards;
}

static bool parse_option(int letter) {
    switch (letter) {
    case 'x':
        if (options.skip_count == MAX_SKIPS) {
            return false;
        }
        options.skips[options.skip_count++] = optarg;
        return true;
    case 's': return parse_shard(optarg);
    case 'd': options.device = optarg; return true;
    case 'f': subject.slack = strtod(optarg, nullptr); return subject.slack > 0;
    case 'g': subject.graphs = (int)strtol(optarg, nullptr, 10); return subject.graphs > 0 && subject.graphs <= 5000;
    case 'n': return subject.keeps_whole = true;
    case 'p': return strlen(subject.plugin = optarg) < NAME_MAX;
    case 'l': return options.list = true;
    case 'q': return options.quick = true;
    case 'c': return subject.compile_only = true;
    case 'v': return subject.verbose = true;
    default: return false;
    }
}

static void parse_options(int argc, char **argv) {
    static const struct option known[] = {
        {"skip", required_argument, nullptr, 'x'},
        {"shard", required_argument, nullptr, 's'},
        {"device", required_argument, nullptr, 'd'},
        {"slack", required_argument, nullptr, 'f'},
        {"list", no_argument, nullptr, 'l'},
        {"quick", no_argument, nullptr, 'q'},
        {"compile-only", no_argument, nullptr, 'c'},
        {"verbose", no_argument, nullptr, 'v'},
        {"graphs", required_argument, nullptr, 'g'},
        {"no-shrink", no_argument, nullptr, 'n'},
        {"plugin", required_argument, nullptr, 'p'},
        {"help", no_argument, nullptr, 'h'},
        {0},
    };
    for (int letter; (letter = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
        if (!parse_option(letter)) {
            fputs(usage, letter == 'h' ? stdout : stderr);
            exit(letter == 'h' ? 0 : 2);
        }
    }
    options.patterns = argv + optind;
    options.pattern_count = argc - optind;
}

static bool matches_any(const char *name, char **patterns, int count) {
    for (int i = 0; i < count; i++) {
        if (strpbrk(patterns[i], "*?[") ? fnmatch(patterns[i], name, 0) == 0 : strstr(name, patterns[i]) != nullptr) {
            return true;
        }
    }
    return false;
}

static bool is_chosen(const Case *test) {
    return (options.pattern_count == 0 || matches_any(test->name, options.patterns, options.pattern_count)) &&
           !matches_any(test->name, options.skips, options.skip_count) &&
           (!subject.compile_only || (test->flags & SAMPLE));
}

static void load_plugin() {
    size_t size = strlen(subject.plugin) + 1;
    char *path = subject.plugin_path;
    char *slash =
        readlink("/proc/self/exe", path, sizeof subject.plugin_path - size) > 0 ? strrchr(path, '/') : nullptr;
    if (!slash) {
        die("cannot find this program's folder");
    }
    memcpy(slash + 1, subject.plugin, size);
    if (!ggml_backend_load(path)) {
        die("cannot load %s", path);
    }
}

static void open_device() {
    subject.is_kiln = strncmp(options.device, "KILN", strlen("KILN")) == 0;
    if (subject.is_kiln) {
        load_plugin();
    }
    subject.device = ggml_backend_dev_by_name(options.device);
    if (!subject.device) {
        die("there is no device %s; without a GPU, set GGML_KILN_DEVICES=opencl:cpu", options.device);
    }
}

static void run_case(void **state) {
    const Case *test = *state;
    if ((options.quick && (test->flags & LARGE)) || (options.shards > 1 && (test->flags & ALONE)) ||
        (!subject.is_kiln && (test->flags & KILN_ONLY)) ||
        ((test->flags & TWO_DEVICES) && !ggml_backend_dev_by_name("KILN1"))) {
        skipped++;
        skip();
        return;
    }
    begin_case(test);
    if (!subject.backend && !(subject.backend = ggml_backend_dev_init(subject.device, nullptr))) {
        die("cannot make a backend on %s", options.device);
    }
    if (test->run) {
        test->run(test->params);
    } else {
        run_graph_case(test);
    }
    if (has_failed()) {
        // An error latched in the backend would fail every later case.
        ggml_backend_free(subject.backend);
        subject.backend = nullptr;
        fail();
    }
}

// cmocka prints two lines to stdout for each test that passes, and has no switch for that.
static int run_quietly(const struct CMUnitTest *tests, size_t count) {
    int original = dup(STDOUT_FILENO);
    int nowhere = open("/dev/null", O_WRONLY);
    if (original < 0 || nowhere < 0 || (!subject.verbose && dup2(nowhere, STDOUT_FILENO) < 0)) {
        die("cannot redirect stdout");
    }
    int failures = _cmocka_run_group_tests("kiln", tests, count, nullptr, nullptr);
    fflush(stdout);
    dup2(original, STDOUT_FILENO);
    close(original);
    close(nowhere);
    return failures;
}

int main(int argc, char **argv) {
    parse_options(argc, argv);
    add_all_cases();
    size_t total = 0;
    const Case *cases = all_cases(&total);
    struct CMUnitTest *tests = allocate(total * sizeof *tests);
    size_t chosen = 0;
    size_t count = 0;
    for (const Case *test = cases; test < cases + total; test++) {
        if (is_chosen(test) && chosen++ % options.shards == options.shard) {
            tests[count++] = (struct CMUnitTest){test->name, run_case, .initial_state = (void *)test};
        }
    }
    if (chosen == 0) {
        die("no case matches; see --list");
    }

    int failures = 0;
    if (options.list) {
        for (size_t i = 0; i < count; i++) {
            puts(tests[i].name);
        }
    } else {
        open_device();
        failures = run_quietly(tests, count);
        printf("%s (%s): %d passed, %d failed, %d skipped\n", options.device,
               ggml_backend_dev_description(subject.device), (int)count - failures - skipped, failures, skipped);
        ggml_backend_free(subject.backend);
    }
    free(tests);
    return failures != 0;
}
