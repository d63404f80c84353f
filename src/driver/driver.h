// What Kiln needs of a GPU API. A driver knows nothing of ops. Each call may come from any thread, and logs its
// failure.
#pragma once

#include "base/types.h"

typedef struct Driver Driver;
typedef struct Queue Queue;         // runs what it is given in order
typedef struct Event Event;         // a point in a queue; one never recorded has passed
typedef struct Recording Recording; // launches, prepared to run again

// The launch shape of products with few columns, where no copy engine feeds them.
typedef struct {
    u32 groups; // on each unit
    u32 warps;  // at most, in each
} Crowd;

// One device, as one driver reaches it.
typedef struct {
    const Driver *driver;
    void *state;
    const char *label; // as hosts know the device, such as KILN0
    char name[128], driver_version[128];
    char pci_address[16]; // as hosts spell it; empty if unknown
    bool is_cpu, is_integrated;
    u64 memory, largest_allocation;
    u32 units, max_threads;
    u32 group_shared_bytes, unit_shared_bytes;
    u32 ptx;               // NVIDIA's compute capability, as in 86; else 0
    u32 amd;               // AMD's architecture, as in 0x90a, where its compiler's built-ins can be used; else 0
    u32 subgroup_width;    // of Intel's and AMD's shuffles: 8, 16, 32 or 64; else 0
    u32 dpas_width;        // the sub-group width that Intel's row multiply needs; else 0
    bool wmma, mfma;       // AMD's row multiplies
    bool halves;           // OpenCL's fp16 arithmetic, at speed
    bool on_trial;         // Kiln's tests have run on nothing like it: see plan/trial.h
    bool subgroups;        // shuffles among all 32 lanes of a warp
    bool matrix;           // NVIDIA's tile multiply
    bool dependent_launch; // a kernel can start before its predecessor ends
    bool bulk_copy, wgmma;
    bool reads_pinned; // kernels can address pinned host memory
    bool zero_copy;    // buffers lie in the host's memory
    Crowd crowd;       // set by runtime/tuning.c
} Adapter;

typedef struct {
    void *handle; // what a launch must list to use this memory; nullptr if `address` is enough
    u64 address, size;
    void *host; // of pinned memory
} Memory;

typedef struct {
    void *bytes;
    size_t size;
} Binary;

typedef struct {
    const char *name;
    void *module, *function;
} Program;

#define MAX_LAUNCH_BUFFERS 8
#define MAX_PORTABLE_ARGS_BYTES 952 // OpenCL promises 1024 with the buffers
#define MAX_ARGS_BYTES 1472

typedef struct {
    const Program *program;
    u32 groups, threads, shared_bytes;
    u32 serial;      // all earlier launches end before this one starts
    u32 admits_late; // all earlier launches end before the next one starts
    u32 args_bytes;
    void *buffers[MAX_LAUNCH_BUFFERS];
    u64 args[MAX_ARGS_BYTES / 8];
} Launch;

// In nanoseconds of the device's clock. A launch is released when its predecessor has ended.
typedef struct {
    u64 started, released, ended;     // first, and in this order, for the kernels that stamp them
    u64 queued, submitted, completed; // 0 if the driver does not know
    void *pending;                    // the driver's own, from read_times until settle_times
} LaunchTimes;

// While there is a trace. Other devices time their launches from outside.
static inline bool kernels_stamp_times(const Adapter *adapter) { return adapter->ptx; }

struct Driver {
    const char *name;

    // Returns how many adapters it filled in. With none, `reason` says why and what to do.
    size_t (*discover)(Adapter *adapters, size_t most, char *reason, size_t reason_size);
    bool (*open)(Adapter *);
    bool (*drain)(Adapter *); // waits for every queue

    u64 (*free_memory)(Adapter *);
    bool (*allocate)(Adapter *, u64 size, bool pinned, Memory *); // leaves the message to its caller
    void (*release)(Adapter *, Memory *);

    Queue *(*create_queue)(Adapter *);
    void (*destroy_queue)(Queue *);
    bool (*finish)(Queue *);

    // Unless the data is `lasting`, it has been read when the call returns.
    bool (*write)(Queue *, const Memory *, u64 offset, const void *data, u64 size, bool lasting);
    bool (*read)(Queue *, const Memory *, u64 offset, void *data, u64 size);
    bool (*copy)(Queue *, const Memory *to, u64 to_offset, const Memory *from, u64 from_offset, u64 size);
    bool (*fill)(Queue *, const Memory *, u64 offset, u8 value, u64 size);

    // Only for an adapter with `zero_copy`. Waits for the queue, and returns the bytes, all of which must be written.
    void *(*map)(Queue *, const Memory *, u64 offset, u64 size);
    bool (*unmap)(Queue *, const Memory *, void *bytes);

    // Optional. Whether the first one's queues can now copy into the other's memory, and each wait for the other's
    // events.
    bool (*connect)(Adapter *from, Adapter *to);

    Event *(*create_event)(Adapter *);
    void (*destroy_event)(Event *);
    bool (*record_event)(Queue *, Event *);
    bool (*wait_for_event)(Queue *, Event *);
    bool (*finish_event)(Event *);

    // The caller frees the binary's bytes. Loading leaves the message to its caller, who may have a stale binary.
    bool (*compile)(Adapter *, const char *name, const char *source, Binary *);
    bool (*load)(Adapter *, Binary, Program *);

    // Fills in a SlabMap. Only for an adapter with `wgmma`. F32 values will be rounded to what that multiplies.
    bool (*map_slabs)(const Adapter *, u64 address, const u64 extent[4], const u64 stride[4], u32 rows, void *map);

    // Launches of one program must not be made from two threads at once.
    bool (*launch)(Queue *, const Launch *, size_t count);

    // A recording's launches may be amended in all but their program and `serial`.
    Recording *(*record)(Queue *, const Launch *, size_t count, bool timed);
    bool (*amend)(Recording *, size_t index, const Launch *);
    bool (*replay)(Recording *);
    void (*discard)(Recording *);

    // Neither waits. The first follows a timed replay, and takes pinned memory. The second completes the times, once
    // the queue has passed that point.
    bool (*read_times)(Recording *, LaunchTimes *);
    bool (*settle_times)(LaunchTimes *, size_t count);
};

extern const Driver CUDA_DRIVER, OPENCL_DRIVER;
