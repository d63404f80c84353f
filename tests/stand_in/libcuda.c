// A libcuda.so.1 for machines without a GPU, so that Kiln chooses its NVIDIA kernels and the real NVRTC compiles them.
// It holds memory and checks launches against a card's limits, but runs nothing.
//   KILN_STAND_IN_CAPABILITY  the card to be, such as 86
//   KILN_STAND_IN_FAULT       "module": none loads; "device": the first is lost once a kernel has been launched;
//                             "update": the driver is a newer one;
//                             "peer": copies between cards are lost
//   KILN_STAND_IN_CUDA_12     if set, the driver is 12.9 and not 13.0
//   KILN_STAND_IN_CARDS       "2" for two
#include "driver/cuda/api.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DECLARE(name, ...) int name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200 };
enum { MAX_THREADS = 1024, MEMORY_GIB = 16 };

static const struct Card {
    int capability, multiprocessors, unit_shared_kib, block_shared_kib;
} cards[] = {
    {70, 80, 96, 96},    // V100, which NVRTC 13 has dropped
    {75, 40, 64, 64},    // T4
    {80, 108, 164, 163}, // A100
    {86, 82, 100, 99},   // RTX 3090
    {89, 128, 100, 99},  // RTX 4090
    {90, 132, 228, 227}, // H100
    {120, 170, 100, 99}, // RTX 5090
    {990, 1, 100, 99},   // one that no NVRTC knows
};

static const struct Card *card;

static bool launched;

static bool has_fault(const char *name) {
    const char *fault = getenv("KILN_STAND_IN_FAULT");
    return fault && strcmp(fault, name) == 0;
}

static int require(bool holds) { return holds ? SUCCESS : INVALID_VALUE; }
static void *pointer(u64 address) { return (void *)(uintptr_t)address; } // NOLINT(performance-no-int-to-ptr)

static int give_handle(void **handle) {
    *handle = (void *)cards;
    return SUCCESS;
}

static int give_number(int *number, int value) {
    *number = value;
    return SUCCESS;
}

static int move(void *to, const void *from, size_t size) {
    memmove(to, from, size);
    return SUCCESS;
}

int cuInit(u32 flags) {
    const char *wanted = getenv("KILN_STAND_IN_CAPABILITY");
    for (size_t i = 0; wanted && i < sizeof cards / sizeof *cards; i++) {
        if (cards[i].capability == strtol(wanted, nullptr, 10)) card = &cards[i];
    }
    return card ? SUCCESS : NO_DEVICE;
}

int cuGetErrorString(int status, const char **text) {
    *text = status == NO_DEVICE ? "KILN_STAND_IN_CAPABILITY names no card" : "refused by the stand-in driver";
    return SUCCESS;
}

// NVRTC asks a loaded driver for its private compile cache, and crashes if this function is missing.
int cuGetExportTable(const void **table, const void *id) {
    *table = nullptr;
    return INVALID_VALUE;
}

int cuDriverGetVersion(int *version) {
    return give_number(version, getenv("KILN_STAND_IN_CUDA_12") ? 12090 : has_fault("update") ? 13010 : 13000);
}
int cuDeviceGetCount(int *count) { return give_number(count, getenv("KILN_STAND_IN_CARDS") ? 2 : 1); }
int cuDeviceCanAccessPeer(int *able, int device, int peer) { return give_number(able, device != peer); }
int cuDeviceGet(int *device, int index) { return give_number(device, index); }

int cuDeviceGetName(char *name, int size, int device) {
    return require(snprintf(name, size, "Stand-in sm_%d", card->capability) < size);
}

// No real card has this address, so Kiln takes over from no other backend.
int cuDeviceGetPCIBusId(char *address, int size, int device) {
    return require(snprintf(address, size, "FFFF:FF:1F.7") < size);
}

int cuDeviceGetAttribute(int *value, int which, int device) {
    switch (which) {
    case CUDA_MAX_THREADS: return give_number(value, MAX_THREADS);
    case CUDA_MULTIPROCESSORS: return give_number(value, card->multiprocessors);
    case CUDA_CAPABILITY_MAJOR: return give_number(value, card->capability / 10);
    case CUDA_CAPABILITY_MINOR: return give_number(value, card->capability % 10);
    case CUDA_SHARED_PER_MULTIPROCESSOR: return give_number(value, card->unit_shared_kib * 1024);
    case CUDA_SHARED_PER_BLOCK: return give_number(value, card->block_shared_kib * 1024);
    default: return give_number(value, 0);
    }
}

int cuDeviceTotalMem_v2(size_t *size, int device) {
    *size = (size_t)MEMORY_GIB << 30;
    return SUCCESS;
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    *available = *total = (size_t)MEMORY_GIB << 30;
    return SUCCESS;
}

int cuMemHostAlloc(void **memory, size_t size, u32 flags) {
    *memory = calloc(1, size);
    return *memory ? SUCCESS : OUT_OF_MEMORY;
}

int cuMemFreeHost(void *memory) {
    free(memory);
    return SUCCESS;
}

// Kernels are chosen by the alignment of addresses, and a card aligns more than calloc does. The word before the
// address remembers what to free.
int cuMemAlloc_v2(u64 *address, size_t size) {
    char *memory = calloc(1, size + 256);
    if (!memory) return OUT_OF_MEMORY;
    char **aligned = (char **)(memory + 256 - (uintptr_t)memory % 256);
    aligned[-1] = memory;
    *address = (uintptr_t)aligned;
    return SUCCESS;
}

int cuMemFree_v2(u64 address) { return cuMemFreeHost(address ? ((char **)pointer(address))[-1] : nullptr); }
int cuMemcpyHtoDAsync_v2(u64 to, const void *from, size_t size, void *stream) { return move(pointer(to), from, size); }
int cuMemcpyDtoHAsync_v2(void *to, u64 from, size_t size, void *stream) { return move(to, pointer(from), size); }
int cuMemcpyDtoDAsync_v2(u64 to, u64 from, size_t size, void *stream) {
    return move(pointer(to), pointer(from), has_fault("peer") ? 0 : size);
}

int cuMemsetD8Async(u64 address, u8 value, size_t size, void *stream) {
    memset(pointer(address), value, size);
    return SUCCESS;
}

static thread_local const void *current;

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = (void *)&cards[device];
    return SUCCESS;
}

int cuCtxSetCurrent(void *context) {
    current = context;
    return SUCCESS;
}

int cuStreamCreate(void **stream, u32 flags) { return give_handle(stream); }
int cuStreamSynchronize(void *stream) { return require(!launched || !has_fault("device") || current != cards); }
int cuEventCreate(void **event, u32 flags) { return give_handle(event); }
int cuGraphCreate(void **graph, u32 flags) { return give_handle(graph); }
int cuGraphInstantiateWithFlags(void **executable, void *graph, u64 flags) { return give_handle(executable); }
int cuModuleGetFunction(void **function, void *module, const char *name) { return give_handle(function); }
int cuFuncGetAttribute(int *value, int which, void *function) { return give_number(value, 0); }

int cuModuleLoadData(void **module, const void *image) {
    return has_fault("module") || memcmp(image, "\177ELF", 4) != 0 ? INVALID_IMAGE : give_handle(module);
}

static bool fits(const void *function, const u32 grid[3], const u32 block[3], u32 shared_bytes) {
    u64 threads = (u64)block[0] * block[1] * block[2];
    return function && grid[0] >= 1 && grid[0] <= INT32_MAX && grid[1] >= 1 && grid[1] <= UINT16_MAX && grid[2] >= 1 &&
           grid[2] <= UINT16_MAX && threads >= 1 && threads <= MAX_THREADS &&
           shared_bytes <= (u32)card->block_shared_kib * 1024;
}

static bool has_dependent_launch() { return card->capability >= 90; }

int cuLaunchKernelEx(const CudaLaunchConfig *config, void *function, void **parameters, void **extra) {
    launched = true;
    bool early = config->attribute_count > 0 && config->attributes[0].id == CUDA_LAUNCH_PROGRAMMATIC;
    return require(fits(function, config->grid, config->block, config->shared_bytes) &&
                   (!early || has_dependent_launch()));
}

int cuGraphExecKernelNodeSetParams_v2(void *executable, void *handle, const CudaKernelNode *node) {
    return require(fits(node->function, node->grid, node->block, node->shared_bytes));
}

int cuGraphAddKernelNode_v2(void **handle, void *graph, void *const *after, size_t count, const CudaKernelNode *node) {
    give_handle(handle);
    return cuGraphExecKernelNodeSetParams_v2(graph, *handle, node);
}

int cuGraphAddDependencies_v2(void *graph, void *const *from, void *const *to, const CudaEdge *edges, size_t count) {
    return require(!edges || edges->type != CUDA_EDGE_PROGRAMMATIC || has_dependent_launch());
}
