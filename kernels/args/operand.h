// Kernel arguments are declared once, in this folder, for host and kernels. Structs have no hidden padding.
#pragma once

// Kernels have these types from their prelude.
#ifndef KERNEL_NAME
#include <base/types.h>
typedef u64 Address;
#endif

// Strides are in bytes, and zero along a dimension that is broadcast.
typedef struct {
    Address at;
    u64 stride[4];
} Operand;

// Weights of the launch that follows, which idle work-groups may fetch into the cache.
typedef struct {
    Address at;
    u64 bytes;
} Lookahead;
