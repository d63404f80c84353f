// OpenCL 1.2. Contexts, memory, queues and events.
#include <stdlib.h>

#include "base/log.h"
#include "driver/opencl/command_buffers.h"
#include "driver/opencl/launches.h"
#include "driver/opencl/programs.h"
#include "trace/trace.h"

struct Event {
    cl_event marker;
};

bool opencl_succeeded(cl_int status, const char *call) {
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY)
        return log_error("%s ran out of memory or resources (OpenCL status %d); use a smaller model or context, or "
                         "fewer layers on the GPU",
                         call, status);
    return !status || log_error("%s failed with OpenCL status %d. If clinfo shows a healthy device, please report this",
                                call, status);
}

static cl_command_queue new_handle(OpenclDevice *device) {
    cl_int status;
    const bool events = trace_is_on() && !device->stamps;
    cl_command_queue handle =
        cl.clCreateCommandQueue(device->context, device->id, events ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    return opencl_succeeded(status, "clCreateCommandQueue") ? handle : nullptr;
}

static bool open_device(Adapter *adapter) {
    OpenclDevice *device = adapter->state;
    device->stamps = kernels_stamp_times(adapter) && trace_is_on();
    cl_int status = CL_SUCCESS;
    cl_platform_id platform;
    if (!CALL(clGetDeviceInfo, device->id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, nullptr))
        return false;
    const cl_context_properties named[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform,
                                           0}; // or a loader picks
    if (!device->context) device->context = cl.clCreateContext(named, 1, &device->id, nullptr, nullptr, &status);
    // A CPU gains nothing from them, and Intel's runtime leaks 2 kB for each launch that one runs.
    if (!device->command_buffers && !trace_is_on() && !adapter->is_cpu)
        device->command_buffers = find_command_buffers(platform, device->id);
    if (opencl_succeeded(status, "clCreateContext") && !device->own_queue) device->own_queue = new_handle(device);
    return device->own_queue;
}

static bool drain(Adapter *adapter) {
    OpenclDevice *device = adapter->state;
    bool ok = true;
    os_lock(&device->mutex);
    for (size_t i = 0; ok && i < device->queues.count; i++) ok = CALL(clFinish, device->queues.items[i]);
    os_unlock(&device->mutex);
    return ok;
}

// Drivers allocate on first use, so a byte is written to learn of a failure now.
static bool allocate(Adapter *adapter, u64 size, bool pinned, Memory *memory) {
    OpenclDevice *device = adapter->state;
    cl_int status;
    const cl_mem_flags place = pinned || adapter->zero_copy ? CL_MEM_ALLOC_HOST_PTR : 0;
    cl_mem handle = cl.clCreateBuffer(device->context, CL_MEM_READ_WRITE | place, size, nullptr, &status);
    if (status) return false;
    *memory = (Memory){.handle = handle, .size = size};
    if (pinned)
        memory->host = cl.clEnqueueMapBuffer(device->own_queue, handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0,
                                             nullptr, nullptr, &status);
    else status = cl.clEnqueueWriteBuffer(device->own_queue, handle, CL_FALSE, 0, 1, "", 0, nullptr, nullptr);
    if (!status) status = cl.clFinish(device->own_queue);
    if (status) cl.clReleaseMemObject(handle);
    else if (!pinned) device->allocated += size;
    return !status;
}

static void release(Adapter *adapter, Memory *memory) {
    OpenclDevice *device = adapter->state;
    if (memory->host) {
        drain(adapter); // any queue may still be transferring its bytes
        cl.clEnqueueUnmapMemObject(device->own_queue, memory->handle, memory->host, 0, nullptr, nullptr);
        cl.clFinish(device->own_queue);
    } else {
        drop_command_buffers(device->command_buffers, nullptr);
        device->allocated -= memory->size;
    }
    cl.clReleaseMemObject(memory->handle);
}

static void destroy_queue(Queue *queue) {
    OpenclDevice *device = queue->device;
    os_lock(&device->mutex);
    for (size_t i = 0; i < device->queues.count; i++)
        if (device->queues.items[i] == queue->handle)
            device->queues.items[i] = device->queues.items[--device->queues.count];
    os_unlock(&device->mutex);
    if (queue->handle) cl.clReleaseCommandQueue(queue->handle);
    free(queue);
}

static Queue *create_queue(Adapter *adapter) {
    OpenclDevice *device = adapter->state;
    Queue *queue = NEW(Queue);
    if (!queue) return nullptr;
    *queue = (Queue){device, new_handle(device)};
    os_lock(&device->mutex);
    const bool ok = queue->handle && APPEND(device->queues, queue->handle);
    os_unlock(&device->mutex);
    if (ok) return queue;
    destroy_queue(queue);
    return nullptr;
}

static bool finish(Queue *queue) { return CALL(clFinish, queue->handle); }

// A transfer of no bytes is an error in OpenCL 1.2.
static bool write_memory(Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool lasting) {
    return !size ||
           CALL(clEnqueueWriteBuffer, queue->handle, memory->handle, !lasting, offset, size, data, 0, nullptr, nullptr);
}

static bool read_memory(Queue *queue, const Memory *memory, u64 offset, void *data, u64 size) {
    return !size ||
           CALL(clEnqueueReadBuffer, queue->handle, memory->handle, CL_FALSE, offset, size, data, 0, nullptr, nullptr);
}

static bool copy(Queue *queue, const Memory *to, u64 to_offset, const Memory *from, u64 from_offset, u64 size) {
    return !size || CALL(clEnqueueCopyBuffer, queue->handle, from->handle, to->handle, from_offset, to_offset, size, 0,
                         nullptr, nullptr);
}

static bool fill(Queue *queue, const Memory *memory, u64 offset, u8 value, u64 size) {
    const u32 word = value * 0x01010101u;
    return !size || CALL(clEnqueueFillBuffer, queue->handle, memory->handle, &word, (offset | size) % 4 ? 1 : 4, offset,
                         size, 0, nullptr, nullptr);
}

static void *map(Queue *queue, const Memory *memory, u64 offset, u64 size) {
    cl_int status;
    void *bytes = cl.clEnqueueMapBuffer(queue->handle, memory->handle, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, offset,
                                        size, 0, nullptr, nullptr, &status);
    return opencl_succeeded(status, "clEnqueueMapBuffer") ? bytes : nullptr;
}

static bool unmap(Queue *queue, const Memory *memory, void *bytes) {
    return CALL(clEnqueueUnmapMemObject, queue->handle, memory->handle, bytes, 0, nullptr, nullptr);
}

static Event *create_event(Adapter *) { return NEW(Event); }

static void destroy_event(Event *event) {
    forget_event(&event->marker);
    free(event);
}

static bool record_event(Queue *queue, Event *event) {
    forget_event(&event->marker);
    return CALL(clEnqueueMarkerWithWaitList, queue->handle, 0, nullptr, &event->marker) && CALL(clFlush, queue->handle);
}

static bool wait_for_event(Queue *queue, Event *event) {
    return !event->marker || CALL(clEnqueueBarrierWithWaitList, queue->handle, 1, &event->marker, nullptr);
}

static bool finish_event(Event *event) { return !event->marker || CALL(clWaitForEvents, 1, &event->marker); }

const Driver OPENCL_DRIVER = {
    .name = "opencl",
    .discover = opencl_discover,
    .open = open_device,
    .drain = drain,
    .free_memory = opencl_free_memory,
    .allocate = allocate,
    .release = release,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .finish = finish,
    .write = write_memory,
    .read = read_memory,
    .copy = copy,
    .fill = fill,
    .map = map,
    .unmap = unmap,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .wait_for_event = wait_for_event,
    .finish_event = finish_event,
    .compile = opencl_compile,
    .load = opencl_load,
    .launch = opencl_launch,
    .record = opencl_record,
    .amend = opencl_amend,
    .replay = opencl_replay,
    .read_times = opencl_read_times,
    .settle_times = opencl_settle_times,
    .discard = opencl_discard,
};
