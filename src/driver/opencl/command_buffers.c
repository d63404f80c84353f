#include "driver/opencl/command_buffers.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"

// Before 0.9.8 the calls had other parameters, and a buffer could not be enqueued while it was pending.
#define OLDEST_VERSION (9 << 12 | 8)

enum { EXTENSIONS_WITH_VERSION = 0x1060, REQUIRED_QUEUE_PROPERTIES = 0x12aa };

typedef struct {
    const Recorded *launches;
    void *handle;
} CommandBuffer;

// Khronos's headers declare these only as provisional.
struct CommandBuffers {
    void *(*create)(cl_uint, const cl_command_queue *, const void *properties, cl_int *status);
    cl_int (*add_kernel)(void *, cl_command_queue, const void *properties, cl_kernel, cl_uint dimensions,
                         const size_t *offset, const size_t *items, const size_t *threads, cl_uint waits,
                         const cl_uint *awaited, cl_uint *point, void *mutable_handle);
    cl_int (*finalize)(void *);
    cl_int (*enqueue)(cl_uint, cl_command_queue *, void *, cl_uint waits, const cl_event *awaited, cl_event *done);
    cl_int (*release)(void *);
    Mutex mutex;
    bool refused;
    LIST(CommandBuffer) made;
};

static bool has_usable_version(cl_device_id id) {
    size_t size;
    struct {
        cl_uint version;
        char name[64];
    } *extensions = opencl_answer(id, EXTENSIONS_WITH_VERSION, &size);
    bool found = false;
    for (size_t i = 0; extensions && i < size / sizeof *extensions; i++)
        found |= !strcmp(extensions[i].name, "cl_khr_command_buffer") && extensions[i].version >= OLDEST_VERSION;
    free(extensions);
    return found;
}

CommandBuffers *find_command_buffers(cl_platform_id platform, cl_device_id id) {
    CommandBuffers *all =
        has_usable_version(id) && !opencl_number(id, REQUIRED_QUEUE_PROPERTIES) ? NEW(CommandBuffers) : nullptr;
    if (!all) return nullptr;
#define FIND(name) cl.clGetExtensionFunctionAddressForPlatform(platform, #name)
    *all = (CommandBuffers){.create = FIND(clCreateCommandBufferKHR),
                            .add_kernel = FIND(clCommandNDRangeKernelKHR),
                            .finalize = FIND(clFinalizeCommandBufferKHR),
                            .enqueue = FIND(clEnqueueCommandBufferKHR),
                            .release = FIND(clReleaseCommandBufferKHR),
                            .mutex = MUTEX_INITIALIZER};
    if (all->create && all->add_kernel && all->finalize && all->enqueue && all->release) return all;
    free(all);
    return nullptr;
}

// Each launch names the one before it, so that their order does not rest on the queue's alone.
static cl_int make_buffer(CommandBuffers *all, cl_command_queue queue, const Recorded *launches, size_t count) {
    if (!RESERVE(all->made, all->made.count + 1)) return CL_OUT_OF_HOST_MEMORY;
    cl_int status;
    void *handle = all->create(1, &queue, nullptr, &status);
    if (status) return status;
    cl_uint last = 0;
    for (const Recorded *r = launches; !status && r < launches + count; r++) {
        const size_t items = r->groups * r->threads;
        const cl_uint before = last, waits = r > launches;
        status = all->add_kernel(handle, nullptr, nullptr, r->kernel, 1, nullptr, &items, &r->threads, waits,
                                 waits ? &before : nullptr, &last, nullptr);
    }
    if (!status) status = all->finalize(handle);
    log_line(LOG_DEBUG, "a command buffer of %zu launches", count);
    if (status) all->release(handle);
    else all->made.items[all->made.count++] = (CommandBuffer){launches, handle};
    return status;
}

bool enqueue_command_buffer(CommandBuffers *all, cl_command_queue queue, const Recorded *launches, size_t count) {
    if (!all) return false;
    os_lock(&all->mutex);
    size_t i = 0;
    while (i < all->made.count && all->made.items[i].launches != launches) i++;
    if (!all->refused) {
        cl_int status = i < all->made.count ? CL_SUCCESS : make_buffer(all, queue, launches, count);
        if (!status) status = all->enqueue(0, nullptr, all->made.items[i].handle, 0, nullptr, nullptr);
        all->refused = status;
        if (status) log_line(LOG_INFO, "a command buffer failed (OpenCL status %d), so launches go one by one", status);
    }
    const bool enqueued = !all->refused;
    os_unlock(&all->mutex);
    return enqueued;
}

void drop_command_buffers(CommandBuffers *all, const Recorded *launches) {
    if (!all) return;
    os_lock(&all->mutex);
    for (size_t i = all->made.count; i-- > 0;) {
        if (launches && all->made.items[i].launches != launches) continue;
        all->release(all->made.items[i].handle);
        all->made.items[i] = all->made.items[--all->made.count];
    }
    os_unlock(&all->mutex);
}
