// The devices that GGML_KILN_DEVICES selects.
#pragma once

#include "memory/heap.h"

#define MAX_DEVICES 16

typedef struct {
    char name[16];
    Adapter adapter;
    Heap heap;
    u64 traced_graphs;
} Device;

// The first call looks for them, and logs one line if there are none.
size_t device_count();
Device *device_at(size_t index);

const char *device_tier(const Device *device);
