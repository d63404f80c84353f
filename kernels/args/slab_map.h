#pragma once
#include "args/operand.h"

// Tells Hopper's copy engine how to fetch a slab of a tensor of floats: 128 bytes from each of some rows, laid
// out as wgmma reads them, with zeros past the tensor's ends. Only the driver knows its form.
typedef struct __attribute__((aligned(64))) {
    u64 words[16];
} SlabMap;
