// What every case needs: how to register, which device is under test, and how to report a failure.
#pragma once

#include <ggml-backend.h>
#include <ggml.h>
#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FOR_EACH(Type, item, array)                                                                                    \
    for (const Type *item = (array); (item) < (array) + COUNT(array); (item)++) // NOLINT

// Short names keep a table's row on one line.
#define F32 GGML_TYPE_F32
#define F16 GGML_TYPE_F16
#define BF16 GGML_TYPE_BF16
#define I32 GGML_TYPE_I32
#define I64 GGML_TYPE_I64
#define Q4_0 GGML_TYPE_Q4_0
#define Q4_1 GGML_TYPE_Q4_1
#define Q5_0 GGML_TYPE_Q5_0
#define Q5_1 GGML_TYPE_Q5_1
#define Q8_0 GGML_TYPE_Q8_0
#define Q2_K GGML_TYPE_Q2_K
#define Q3_K GGML_TYPE_Q3_K
#define Q4_K GGML_TYPE_Q4_K
#define Q5_K GGML_TYPE_Q5_K
#define Q6_K GGML_TYPE_Q6_K
#define MXFP4 GGML_TYPE_MXFP4

typedef struct ggml_tensor Tensor;
typedef enum ggml_type Type;
typedef struct Graph Graph;

enum {
    LARGE = 1 << 0,       // Sized for a GPU, or not worth its compiles on a CPU; --quick skips it.
    SAMPLE = 1 << 1,      // One of the few that --compile-only runs.
    ALIASED = 1 << 2,     // Placed by the host's graph allocator, which reuses addresses, instead of between guards.
    DECLINED = 1 << 3,    // The device must refuse the graph's last node.
    KILN_ONLY = 1 << 4,   // A promise that other backends do not make.
    PRINTED = 1 << 5,     // A failure prints the graph, which cannot be read off the builder.
    SCHEDULED = 1 << 6,   // With ALIASED: goes through the host's scheduler, in many steps of one or two runs each.
    ALONE = 1 << 7,       // Takes or measures the device's memory, so --shard skips it.
    TWO_DEVICES = 1 << 8, // Skipped unless there is a KILN1 too.
};

// Set `build` for a graph to compare with the reference, or `run` for a case that makes its own checks.
typedef struct Case {
    void (*build)(Graph *g, const void *params);
    void (*run)(const void *params);
    const void *params;
    size_t params_size;
    double limit; // NMSE: the squared error over the squared reference. Zero demands equal values.
    unsigned flags;
    int steps; // How many graphs to build in turn over the same weights and state. Zero means one.
    int runs;  // How often each is computed. Zero means four, of which the last is a replay.
    char name[120];
} Case;

#define PARAMS(row) .params = &(row), .params_size = sizeof(row)

// Copies the case and its parameters. A name starts with its family, as in "product/".
[[gnu::format(printf, 2, 3)]] void add_case(Case test, const char *name_format, ...);

typedef struct Subject {
    ggml_backend_dev_t device;
    ggml_backend_t backend; // Shared between cases, so that each meets the plans that earlier ones left.
    const char *plugin;     // The name of its file.
    char plugin_path[4096];
    bool is_kiln;
    bool compile_only;
    bool verbose;
    bool keeps_whole; // A random graph that fails is not shrunk.
    int graphs;       // How many random ones there are.
    double slack;
} Subject;

extern Subject subject;

// Fails the running case and returns, so that the case can clean up. Any thread may call it.
[[gnu::format(printf, 1, 2)]] void report(const char *format, ...);
bool has_failed();
// These call `action` as if nothing had failed yet, and leave the case's verdict as it was.
bool rerun(void (*action)(void *), void *argument);
bool fails_quietly(void (*action)(void *), void *argument);
bool check_that(bool holds, const char *condition, const char *file, int line);
#define CHECK(condition) check_that((condition), #condition, __FILE__, __LINE__)

// Ends the program when the harness itself cannot go on.
[[gnu::format(printf, 1, 2), noreturn]] void die(const char *format, ...);
[[gnu::returns_nonnull]] void *allocate(size_t size);

// Calls `action` and fails the case unless it writes exactly one line to stderr, which must contain `word`.
void check_one_message(void (*action)(void *), void *argument, const char *word);

// The registry, for main.c.
const Case *all_cases(size_t *count);
void begin_case(const Case *test);
