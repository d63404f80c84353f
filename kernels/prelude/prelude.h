// What every kernel starts with. Vendor code stands in this folder and nowhere else.
//
// The device sets PTX, AMD, SUBGROUPS, SUBGROUP_WIDTH, HALVES, MATRIX, DEPENDENT_LAUNCH, BULK_COPY and CPU, which are
// members of its Adapter, and TRACE. A launch sets THREADS, a multiple of 32, and REGISTERS, a cap for each thread or
// 0.
//
// A warp is 32 consecutive threads on every device. Without SUBGROUPS its lanes exchange values through local memory,
// so a kernel that serves the baseline tier reaches each lane function with its whole work-group.

// The driver's answer to a compiler that cannot give this kernel real sub-groups. The matrix tier needs them.
#if defined(WITHOUT_SUBGROUPS) && !MATRIX
#undef SUBGROUPS
#undef SUBGROUP_WIDTH
#define SUBGROUPS 0
#define SUBGROUP_WIDTH 0
#endif

// For an index that chooses code. Intel's CPU compiler gets such a loop wrong if it stays one.
#define SPECIALIZED(i, count) _Pragma("unroll") for (u32 i = 0; i < (u32)(count); i++)
#define ROLLED(i, count) _Pragma("unroll 1") for (u32 i = 0; i < (u32)(count); i++)

// For an index into registers. A CPU's compiler would take minutes over the unrolled code.
#if CPU
#define UNROLLED(i, count) for (u32 i = 0; i < (u32)(count); i++)
#else
#define UNROLLED SPECIALIZED
#endif

// A kernel's tile multiplies take halves, unless its launch sets this.
#ifndef BFLOATS
#define BFLOATS 0
#endif

// A launch that has long arguments and fetches ahead sets this. Reading all of them before its wait would delay it.
#ifndef COLD_ARGUMENTS
#define COLD_ARGUMENTS 0
#endif

#define WARPS (THREADS / 32)

// The work-groups that stamp a traced launch's times. Stamps queue up at one address, so a large grid is only sampled.
#define STAMPS_START (group_index() < 256)
#define STAMPS_END (group_index() + 256 >= group_count() || group_index() % 32 == 0)

#ifdef __CUDACC_RTC__
#include "prelude/cuda.h"
#else
#include "prelude/opencl.h"
#endif

INLINE u32 lane_index(void) { return thread_index() % 32; }
INLINE u32 divide_up(u32 a, u32 b) { return (a + b - 1) / b; }
INLINE u32 word_of(uint4 v, u32 i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }
INLINE float float_of(float4 v, u32 i) { return i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w; }

#include "prelude/lanes.h"
#if PTX
#include "prelude/ptx.h"
#else
#include "prelude/portable.h"
#endif
#if BULK_COPY
#include "prelude/bulk_copy.h"
#endif
