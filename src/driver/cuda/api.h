// The part of the CUDA driver API that Kiln calls, declared here so that building needs no CUDA toolkit.
#pragma once

#include "base/types.h"

typedef struct {
    void *function;
    u32 grid[3], block[3], shared_bytes;
    void **parameters, **extra, *kernel, *context;
} CudaKernelNode;

typedef struct {
    u8 from_port, to_port, type, reserved[5];
} CudaEdge;

typedef struct {
    u32 id, padding;
    u64 value[8];
} CudaLaunchAttribute;

typedef struct {
    u32 grid[3], block[3], shared_bytes;
    void *stream;
    CudaLaunchAttribute *attributes;
    u32 attribute_count;
} CudaLaunchConfig;

enum {
    CUDA_MAX_THREADS = 1,
    CUDA_MULTIPROCESSORS = 16,
    CUDA_INTEGRATED = 18,
    CUDA_CAPABILITY_MAJOR = 75,
    CUDA_CAPABILITY_MINOR = 76,
    CUDA_SHARED_PER_MULTIPROCESSOR = 81,
    CUDA_SHARED_PER_BLOCK = 97
};
enum { CUDA_FUNCTION_STATIC_SHARED = 1, CUDA_FUNCTION_DYNAMIC_SHARED = 8, CUDA_FUNCTION_CARVEOUT = 9 };
enum { CUDA_STREAM_NON_BLOCKING = 1, CUDA_EVENT_WITHOUT_TIMING = 2, CUDA_HOST_PORTABLE_AND_MAPPED = 3 };
enum { CUDA_PEER_ALREADY_ENABLED = 704 };
enum { CUDA_MAP_16_BITS = 1, CUDA_MAP_TF32 = 11, CUDA_MAP_SWIZZLE_128 = 3, CUDA_MAP_FETCH_256 = 3 };
enum { CUDA_LAUNCH_PROGRAMMATIC = 6, CUDA_EDGE_PROGRAMMATIC = 1 };

// All return a status, 0 for success. CUDA 12.3 has them all.
#define CUDA_FUNCTIONS(ROW)                                                                                            \
    ROW(cuInit, u32)                                                                                                   \
    ROW(cuGetErrorString, int, const char **)                                                                          \
    ROW(cuDriverGetVersion, int *)                                                                                     \
    ROW(cuDeviceGetCount, int *)                                                                                       \
    ROW(cuDeviceGet, int *, int)                                                                                       \
    ROW(cuDeviceGetName, char *, int, int)                                                                             \
    ROW(cuDeviceGetAttribute, int *, int, int)                                                                         \
    ROW(cuDeviceGetPCIBusId, char *, int, int)                                                                         \
    ROW(cuDeviceTotalMem_v2, size_t *, int)                                                                            \
    ROW(cuDevicePrimaryCtxRetain, void **, int)                                                                        \
    ROW(cuCtxSetCurrent, void *)                                                                                       \
    ROW(cuDeviceCanAccessPeer, int *, int, int)                                                                        \
    ROW(cuCtxEnablePeerAccess, void *, u32)                                                                            \
    ROW(cuCtxSynchronize, void)                                                                                        \
    ROW(cuMemGetInfo_v2, size_t *, size_t *)                                                                           \
    ROW(cuMemAlloc_v2, u64 *, size_t)                                                                                  \
    ROW(cuMemFree_v2, u64)                                                                                             \
    ROW(cuMemHostAlloc, void **, size_t, u32)                                                                          \
    ROW(cuMemFreeHost, void *)                                                                                         \
    ROW(cuMemcpyHtoDAsync_v2, u64, const void *, size_t, void *)                                                       \
    ROW(cuMemcpyDtoHAsync_v2, void *, u64, size_t, void *)                                                             \
    ROW(cuMemcpyDtoDAsync_v2, u64, u64, size_t, void *)                                                                \
    ROW(cuMemsetD8Async, u64, u8, size_t, void *)                                                                      \
    ROW(cuStreamCreate, void **, u32)                                                                                  \
    ROW(cuStreamDestroy_v2, void *)                                                                                    \
    ROW(cuStreamSynchronize, void *)                                                                                   \
    ROW(cuStreamWaitEvent, void *, void *, u32)                                                                        \
    ROW(cuEventCreate, void **, u32)                                                                                   \
    ROW(cuEventDestroy_v2, void *)                                                                                     \
    ROW(cuEventRecord, void *, void *)                                                                                 \
    ROW(cuEventSynchronize, void *)                                                                                    \
    ROW(cuModuleLoadData, void **, const void *)                                                                       \
    ROW(cuModuleUnload, void *)                                                                                        \
    ROW(cuModuleGetFunction, void **, void *, const char *)                                                            \
    ROW(cuFuncGetAttribute, int *, int, void *)                                                                        \
    ROW(cuFuncSetAttribute, void *, int, int)                                                                          \
    ROW(cuTensorMapEncodeTiled, void *, int, u32, u64, const u64 *, const u64 *, const u32 *, const u32 *, int, int,   \
        int, int)                                                                                                      \
    ROW(cuLaunchKernelEx, const CudaLaunchConfig *, void *, void **, void **)                                          \
    ROW(cuGraphCreate, void **, u32)                                                                                   \
    ROW(cuGraphDestroy, void *)                                                                                        \
    ROW(cuGraphAddKernelNode_v2, void **, void *, void *const *, size_t, const CudaKernelNode *)                       \
    ROW(cuGraphAddDependencies_v2, void *, void *const *, void *const *, const CudaEdge *, size_t)                     \
    ROW(cuGraphInstantiateWithFlags, void **, void *, u64)                                                             \
    ROW(cuGraphExecKernelNodeSetParams_v2, void *, void *, const CudaKernelNode *)                                     \
    ROW(cuGraphLaunch, void *, void *)                                                                                 \
    ROW(cuGraphExecDestroy, void *)
