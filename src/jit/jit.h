// Turns a kernel file and its constants into a program. Requests are collected, so that a whole plan's compile at once.
// The caller holds the device's lock.
#pragma once

#include "base/alloc.h"
#include "driver/driver.h"

#define MAX_CONSTANTS 64

// One that may hold a block format has FORMAT in its name, by which the variant gets that format's code.
typedef struct {
    const char *name;
    u64 value;
} Constant;

// Names are string literals: variants are told apart by their bytes.
typedef struct {
    const char *kernel;
    size_t count;
    Constant constants[MAX_CONSTANTS];
} Variant;

typedef struct JitEntry JitEntry;

typedef struct {
    Adapter *adapter;
    void *entries; // a search tree
    LIST(JitEntry *) pending;
} Jit;

// The program can be launched after a successful jit_build.
const Program *jit_request(Jit *jit, const Variant *variant);

// Forgets what it could not build, since the cause may pass, as a lack of memory does.
bool jit_build(Jit *jit);

// Of a built program: see plan/trial.h. A lasting verdict goes into the disk cache, and a failure there stops later
// processes from building the program.
bool jit_has_passed(const Program *program);
void jit_record_trial(const Program *program, bool passed, bool lasting);
