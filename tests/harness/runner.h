// Runs a case's graphs on the device and checks them against the reference.
#pragma once

#include "arena.h"
#include "spread.h"

#include <ggml-alloc.h>

// The weights and state of one case. Start it zeroed; step 0 fills it.
typedef struct Store {
    Kept kept[MAX_KEPT];
    int count;
    Arena weights;
    Arena state;
} Store;

// Runners on several threads may share a store after step 0, if none of them writes to it.
typedef struct Runner {
    const Case *test;
    Store *store;
    ggml_backend_t backend;
    ggml_gallocr_t allocator;
    ggml_backend_t cpu; // These two serve a SCHEDULED case.
    ggml_backend_sched_t scheduler;
    Spread spread; // Of one input, which is the one after `spread_skips` others.
    int spread_skips;
} Runner;

Runner runner_open(const Case *test, Store *store, ggml_backend_t backend);
void run_step(Runner *runner, int step);
void runner_close(Runner *runner);
// Checks that the weights and the guards are as they were, and frees them.
void store_close(Store *store);

void run_graph_case(const Case *test);
// Runs the first step once for each input that can be spread so. The device may decline any of these graphs.
void run_spread_case(const Case *test, Spread spread);
void run_graph_case_on_new_backend(const Case *test);
