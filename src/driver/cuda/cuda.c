// The CUDA driver API. A recording is a CUDA graph: a chain of kernels whose edges let each start early.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/os.h"
#include "driver/cuda/api.h"
#include "driver/cuda/nvrtc.h"

#define OLDEST_CAPABILITY 70
#define MOST_CARDS 64

#define POINTER(name, ...) int (*name)(__VA_ARGS__);
#define NAME(name, ...) #name "\0"
static struct {
    CUDA_FUNCTIONS(POINTER)
} cu;

typedef struct {
    int device;
    void *context;
} Card;

struct Queue {
    Adapter *adapter;
    void *stream;
};

struct Event {
    Adapter *adapter;
    void *event;
};

struct Recording {
    Queue *queue;
    void *graph, *executable;
    Memory stamps; // a LaunchTimes for each launch, as the kernels write it
    size_t count;
    void *nodes[];
};

static const char *status_text(int status) {
    const char *text = nullptr;
    cu.cuGetErrorString(status, &text);
    return text ? text : "unknown error";
}

static bool succeeded(int status, const char *call) {
    return !status || log_error("%s failed: %s (CUDA status %d). If nvidia-smi shows a healthy card with free memory, "
                                "please report this",
                                call, status_text(status), status);
}

#define CALL(function, ...) succeeded(cu.function(__VA_ARGS__), #function)

// Hosts call from any thread.
static bool bind(const Adapter *adapter) { return CALL(cuCtxSetCurrent, ((Card *)adapter->state)->context); }

static u32 attribute(int device, int which) {
    int value = 0;
    cu.cuDeviceGetAttribute(&value, which, device);
    return (u32)value;
}

static u32 capability_of(int device) {
    return 10 * attribute(device, CUDA_CAPABILITY_MAJOR) + attribute(device, CUDA_CAPABILITY_MINOR);
}

static bool describe(int device, int driver_version, int nvrtc_version, Adapter *a) {
    const u32 capability = capability_of(device);
    Card *card = nvrtc_compiles_for(capability) ? NEW(Card) : nullptr;
    if (!card) return false;
    card->device = device;
    size_t memory = 0;
    cu.cuDeviceTotalMem_v2(&memory, device);
    *a = (Adapter){.driver = &CUDA_DRIVER,
                   .state = card,
                   .is_integrated = attribute(device, CUDA_INTEGRATED),
                   .memory = memory,
                   .largest_allocation = memory,
                   .units = attribute(device, CUDA_MULTIPROCESSORS),
                   .max_threads = attribute(device, CUDA_MAX_THREADS),
                   .group_shared_bytes = attribute(device, CUDA_SHARED_PER_BLOCK),
                   .unit_shared_bytes = attribute(device, CUDA_SHARED_PER_MULTIPROCESSOR),
                   .ptx = capability,
                   .subgroups = true,
                   .matrix = capability >= 75,
                   .dependent_launch = capability >= 90,
                   .bulk_copy = capability >= 90,
                   .wgmma = capability == 90,
                   .reads_pinned = true};
    cu.cuDeviceGetName(a->name, sizeof a->name, device);
    cu.cuDeviceGetPCIBusId(a->pci_address, sizeof a->pci_address, device);
    for (char *c = a->pci_address; *c; c++) *c = (char)tolower((u8)*c);
    snprintf(a->driver_version, sizeof a->driver_version, "%d.%d, NVRTC %d.%d", driver_version / 1000,
             driver_version % 1000 / 10, nvrtc_version / 1000, nvrtc_version % 1000 / 10);
    return true;
}

static size_t discover(Adapter *adapters, size_t most, char *reason, size_t reason_size) {
    void *library = os_load_library("libcuda.so.1");
    const char *missing = library ? os_symbols(library, CUDA_FUNCTIONS(NAME), &cu) : nullptr;
    int version = 0, nvrtc_version = 0, count = 0, status = library && !missing ? cu.cuInit(0) : -1;
    if (!status) status = cu.cuDriverGetVersion(&version);
    if (!status) status = cu.cuDeviceGetCount(&count);
    int devices[MOST_CARDS];
    u32 capabilities[MOST_CARDS];
    size_t cards = 0, found = 0;
    for (int i = 0; i < count && cards < MOST_CARDS; i++)
        if (!cu.cuDeviceGet(&devices[cards], i))
            capabilities[cards] = capability_of(devices[cards]), cards += capabilities[cards] >= OLDEST_CAPABILITY;
    if (cards) nvrtc_version = nvrtc_load(version, capabilities, cards);
    for (size_t i = 0; nvrtc_version && i < cards && found < most; i++)
        found += describe(devices[i], version, nvrtc_version, &adapters[found]);

    if (!library) snprintf(reason, reason_size, "no libcuda.so.1 (for an NVIDIA card, install its driver)");
    else if (missing) snprintf(reason, reason_size, "the driver lacks %s (update it to 545 or later)", missing);
    else if (status) snprintf(reason, reason_size, "%s (check nvidia-smi)", status_text(status));
    else if (!cards)
        snprintf(reason, reason_size, "no card of compute capability 7.0 or later (older ones run through OpenCL)");
    else
        snprintf(reason, reason_size,
                 "no libnvrtc that suits the driver and every card (install NVRTC 12.9, and put its folder in "
                 "LD_LIBRARY_PATH)");
    return found;
}

static bool open_card(Adapter *adapter) {
    Card *card = adapter->state;
    return card->context || CALL(cuDevicePrimaryCtxRetain, &card->context, card->device);
}

static bool drain(Adapter *adapter) { return bind(adapter) && succeeded(cu.cuCtxSynchronize(), "cuCtxSynchronize"); }

static u64 free_memory(Adapter *adapter) {
    size_t available, total;
    return bind(adapter) && CALL(cuMemGetInfo_v2, &available, &total) ? available : 0;
}

static bool allocate(Adapter *adapter, u64 size, bool pinned, Memory *memory) {
    *memory = (Memory){.size = size};
    if (!bind(adapter)) return false;
    if (!pinned) return !cu.cuMemAlloc_v2(&memory->address, size);
    if (cu.cuMemHostAlloc(&memory->host, size, CUDA_HOST_PORTABLE_AND_MAPPED)) return false;
    memory->address = (uintptr_t)memory->host;
    return true;
}

// Hosts also release things while the process exits, when CUDA may have shut down. So that goes unchecked.
static void bind_quietly(const Adapter *adapter) { cu.cuCtxSetCurrent(((Card *)adapter->state)->context); }

static void release(Adapter *adapter, Memory *memory) {
    bind_quietly(adapter);
    cu.cuCtxSynchronize(); // freeing is not promised to wait for work that uses the memory
    if (memory->host) cu.cuMemFreeHost(memory->host);
    else cu.cuMemFree_v2(memory->address);
}

static Queue *create_queue(Adapter *adapter) {
    Queue *queue = NEW(Queue);
    if (queue && bind(adapter) && CALL(cuStreamCreate, &queue->stream, CUDA_STREAM_NON_BLOCKING)) {
        queue->adapter = adapter;
        return queue;
    }
    free(queue);
    return nullptr;
}

static void destroy_queue(Queue *queue) {
    bind_quietly(queue->adapter);
    cu.cuStreamDestroy_v2(queue->stream);
    free(queue);
}

static bool finish(Queue *queue) { return bind(queue->adapter) && CALL(cuStreamSynchronize, queue->stream); }

// CUDA itself copies data that is not pinned before it returns. Whoever pins data makes it last.
static bool write_memory(Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool) {
    return bind(queue->adapter) && CALL(cuMemcpyHtoDAsync_v2, memory->address + offset, data, size, queue->stream);
}

static bool read_memory(Queue *queue, const Memory *memory, u64 offset, void *data, u64 size) {
    return bind(queue->adapter) && CALL(cuMemcpyDtoHAsync_v2, data, memory->address + offset, size, queue->stream);
}

static bool copy(Queue *queue, const Memory *to, u64 to_offset, const Memory *from, u64 from_offset, u64 size) {
    return bind(queue->adapter) &&
           CALL(cuMemcpyDtoDAsync_v2, to->address + to_offset, from->address + from_offset, size, queue->stream);
}

static bool fill(Queue *queue, const Memory *memory, u64 offset, u8 value, u64 size) {
    return bind(queue->adapter) && CALL(cuMemsetD8Async, memory->address + offset, value, size, queue->stream);
}

static bool connect_cards(Adapter *from, Adapter *to) {
    const Card *sender = from->state, *receiver = to->state;
    int able = 0;
    if (cu.cuDeviceCanAccessPeer(&able, sender->device, receiver->device) || !able || !bind(from)) return false;
    const int status = cu.cuCtxEnablePeerAccess(receiver->context, 0);
    return !status || status == CUDA_PEER_ALREADY_ENABLED;
}

static Event *create_event(Adapter *adapter) {
    Event *event = NEW(Event);
    if (event && bind(adapter) && CALL(cuEventCreate, &event->event, CUDA_EVENT_WITHOUT_TIMING)) {
        event->adapter = adapter;
        return event;
    }
    free(event);
    return nullptr;
}

static void destroy_event(Event *event) {
    bind_quietly(event->adapter);
    cu.cuEventDestroy_v2(event->event);
    free(event);
}

static bool record_event(Queue *queue, Event *event) {
    return bind(queue->adapter) && CALL(cuEventRecord, event->event, queue->stream);
}
static bool wait_for_event(Queue *queue, Event *event) {
    return bind(queue->adapter) && CALL(cuStreamWaitEvent, queue->stream, event->event, 0);
}
static bool finish_event(Event *event) { return bind(event->adapter) && CALL(cuEventSynchronize, event->event); }

// Kernels share a multiprocessor only if they agree on how much of its cache is shared memory.
static bool load(Adapter *adapter, Binary binary, Program *program) {
    int static_shared;
    if (!bind(adapter) || cu.cuModuleLoadData(&program->module, binary.bytes)) return false;
    const bool ok =
        !cu.cuModuleGetFunction(&program->function, program->module, program->name) &&
        !cu.cuFuncGetAttribute(&static_shared, CUDA_FUNCTION_STATIC_SHARED, program->function) &&
        !cu.cuFuncSetAttribute(program->function, CUDA_FUNCTION_DYNAMIC_SHARED,
                               (int)adapter->group_shared_bytes - static_shared) &&
        (!adapter->dependent_launch || !cu.cuFuncSetAttribute(program->function, CUDA_FUNCTION_CARVEOUT, 100));
    if (!ok) cu.cuModuleUnload(program->module);
    return ok;
}

static bool map_slabs(const Adapter *adapter, u64 address, const u64 extent[4], const u64 stride[4], u32 rows,
                      void *map) {
    const u32 box[] = {(u32)(128 / stride[0]), rows, 1, 1}, steps[] = {1, 1, 1, 1};
    return bind(adapter) &&
           CALL(cuTensorMapEncodeTiled, map, stride[0] == 2 ? CUDA_MAP_16_BITS : CUDA_MAP_TF32, 4, address, extent,
                stride + 1, box, steps, 0, CUDA_MAP_SWIZZLE_128, CUDA_MAP_FETCH_256, 0);
}

static bool starts_early(const Adapter *adapter, const Launch *launch) {
    return adapter->dependent_launch && !launch->serial;
}

static bool launch_all(Queue *queue, const Launch *launches, size_t count) {
    bool ok = bind(queue->adapter);
    for (const Launch *l = launches; ok && l < launches + count; l++) {
        u64 no_stamps = 0;
        void *parameters[] = {(void *)l->args, &no_stamps, (void *)&l->admits_late};
        CudaLaunchAttribute early = {.id = CUDA_LAUNCH_PROGRAMMATIC, .value = {1}};
        const CudaLaunchConfig config = {{l->groups, 1, 1},
                                         {l->threads, 1, 1},
                                         l->shared_bytes,
                                         queue->stream,
                                         &early,
                                         starts_early(queue->adapter, l)};
        ok = CALL(cuLaunchKernelEx, &config, l->program->function, parameters, nullptr);
    }
    return ok;
}

// Adds the node, or changes it once the graph is executable.
static bool set_node(Recording *r, size_t i, const Launch *l) {
    u64 stamps = r->stamps.address ? r->stamps.address + i * sizeof(LaunchTimes) : 0;
    void *parameters[] = {(void *)l->args, &stamps, (void *)&l->admits_late};
    const CudaKernelNode node = {l->program->function,
                                 {l->groups, 1, 1},
                                 {l->threads, 1, 1},
                                 l->shared_bytes,
                                 parameters,
                                 nullptr,
                                 nullptr,
                                 nullptr};
    if (r->executable) return CALL(cuGraphExecKernelNodeSetParams_v2, r->executable, r->nodes[i], &node);
    const u8 kind = starts_early(r->queue->adapter, l) ? CUDA_EDGE_PROGRAMMATIC : 0;
    const CudaEdge edge = {.from_port = kind, .type = kind};
    return CALL(cuGraphAddKernelNode_v2, &r->nodes[i], r->graph, nullptr, 0, &node) &&
           (i == 0 || CALL(cuGraphAddDependencies_v2, r->graph, &r->nodes[i - 1], &r->nodes[i], &edge, 1));
}

static void discard(Recording *r) {
    bind_quietly(r->queue->adapter);
    if (r->stamps.address) cu.cuStreamSynchronize(r->queue->stream); // they may be in use
    if (r->executable) cu.cuGraphExecDestroy(r->executable);
    if (r->graph) cu.cuGraphDestroy(r->graph);
    if (r->stamps.address) release(r->queue->adapter, &r->stamps);
    free(r);
}

static Recording *record(Queue *queue, const Launch *launches, size_t count, bool timed) {
    Recording *r = allocate_zeroed(1, sizeof *r + count * sizeof(void *));
    if (!r) return nullptr;
    r->queue = queue, r->count = count, r->stamps.size = count * sizeof(LaunchTimes);
    bool ok = bind(queue->adapter) && CALL(cuGraphCreate, &r->graph, 0) &&
              (!timed || CALL(cuMemAlloc_v2, &r->stamps.address, r->stamps.size));
    for (size_t i = 0; ok && i < count; i++) ok = set_node(r, i, &launches[i]);
    if (ok && CALL(cuGraphInstantiateWithFlags, &r->executable, r->graph, 0)) return r;
    discard(r);
    return nullptr;
}

static bool amend(Recording *r, size_t index, const Launch *launch) {
    return bind(r->queue->adapter) && set_node(r, index, launch);
}

static bool replay(Recording *r) {
    return (r->stamps.address ? fill(r->queue, &r->stamps, 0, 0, r->stamps.size) : bind(r->queue->adapter)) &&
           CALL(cuGraphLaunch, r->executable, r->queue->stream);
}

static bool read_times(Recording *r, LaunchTimes *times) {
    return read_memory(r->queue, &r->stamps, 0, times, r->stamps.size);
}

static bool settle_times(LaunchTimes *times, size_t count) {
    for (LaunchTimes *t = times; t < times + count; t++) t->started = ~t->started, t->released = ~t->released;
    return true;
}

const Driver CUDA_DRIVER = {
    .name = "cuda",
    .discover = discover,
    .open = open_card,
    .drain = drain,
    .free_memory = free_memory,
    .allocate = allocate,
    .release = release,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .finish = finish,
    .write = write_memory,
    .read = read_memory,
    .copy = copy,
    .fill = fill,
    .connect = connect_cards,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_for_event = wait_for_event,
    .finish_event = finish_event,
    .compile = nvrtc_compile,
    .load = load,
    .map_slabs = map_slabs,
    .launch = launch_all,
    .record = record,
    .amend = amend,
    .replay = replay,
    .read_times = read_times,
    .settle_times = settle_times,
    .discard = discard,
};
