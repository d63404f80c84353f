// A launch in the making: its kernel's constants, and the buffers that its arguments point into.
#pragma once

#include "args/operand.h"
#include "jit/jit.h"

typedef struct {
    Variant variant;
    void *buffers[MAX_LAUNCH_BUFFERS];
    u32 buffer_count; // may exceed the limit, which fails the launch
} Draft;

typedef struct {
    u64 groups, threads, shared_bytes;
    u64 registers; // a cap for each thread, so that work-groups can share a unit; 0 for none
} Grid;

void draft_start(Draft *draft, const char *kernel);

static inline void define(Draft *draft, const char *name, u64 value) {
    draft->variant.constants[draft->variant.count++] = (Constant){name, value};
}

Address draft_address(Draft *draft, const Memory *memory, u64 offset);

// Requests the program and fills in a serial launch.
bool draft_finish(Draft *draft, Jit *jit, Grid grid, const void *args, size_t args_bytes, Launch *launch);
