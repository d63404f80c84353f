// The GGML_KILN_* variables, read once. docs/settings.md describes them.
#pragma once

#include "base/types.h"

typedef enum {
    FEATURE_FUSION,
    FEATURE_REPACK,
    FEATURE_REPLAY,
    FEATURE_MATRIX,
    FEATURE_SUBGROUPS,
    FEATURE_TAKEOVER,
    FEATURE_COUNT
} Feature;

// For the test suite: repack weights in any buffer; run the matrix kernels on a model of the instruction; put any
// device on trial, or none; give Intel's CPU runtime another sub-group width than 32.
typedef enum {
    TEST_REPACK,
    TEST_MATRIX,
    TEST_TRIAL,
    TEST_NO_TRIAL,
    TEST_WIDTH_8,
    TEST_WIDTH_16,
    TEST_WIDTH_64,
    TEST_COUNT
} TestSwitch;

typedef struct {
    const char *devices, *cache, *trace; // nullptr if unset or blank, but the cache has its default
    bool disabled[FEATURE_COUNT], tests[TEST_COUNT];
} Settings;

const Settings *settings();

static inline bool enabled(Feature feature) { return !settings()->disabled[feature]; }

// Copies the next item of a comma-separated list, in lower case and without spaces. False at the list's end.
bool next_list_item(const char **list, char *item, size_t size);
