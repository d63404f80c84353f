// OpenCL 1.2. A recording is a list of kernel objects, one for each launch, whose arguments stay set.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "driver/opencl_command_buffers.h"
#include "trace/trace.h"

#define FLUSH_INTERVAL 8 // launches; a device starts on them only when they are flushed
#define SETTLED_RUNS 2   // of a recording without a change, after which a command buffer is worth making

struct Queue {
    OpenclDevice *device;
    cl_command_queue handle;
};

struct Event {
    cl_event marker;
};

struct Recording {
    Queue *queue;
    bool timed;    // by events
    cl_mem stamps; // or else by the kernels: a LaunchTimes for each
    u64 unchanged_runs;
    size_t count;
    Recorded launches[];
};

static bool succeeded(cl_int status, const char *call) {
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY)
        return log_error("%s ran out of memory or resources (OpenCL status %d); use a smaller model or context, or "
                         "fewer layers on the GPU",
                         call, status);
    return !status || log_error("%s failed with OpenCL status %d. If clinfo shows a healthy device, please report this",
                                call, status);
}

#define CALL(function, ...) succeeded(cl.function(__VA_ARGS__), #function)

static cl_command_queue new_handle(OpenclDevice *device) {
    cl_int status;
    const bool events = trace_is_on() && !device->stamps;
    cl_command_queue handle =
        cl.clCreateCommandQueue(device->context, device->id, events ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
    return succeeded(status, "clCreateCommandQueue") ? handle : NULL;
}

static bool open_device(Adapter *adapter) {
    OpenclDevice *device = adapter->state;
    device->stamps = kernels_stamp_times(adapter) && trace_is_on();
    cl_int status = CL_SUCCESS;
    cl_platform_id platform;
    if (!CALL(clGetDeviceInfo, device->id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL)) return false;
    const cl_context_properties named[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform,
                                           0}; // or a loader picks
    if (!device->context) device->context = cl.clCreateContext(named, 1, &device->id, NULL, NULL, &status);
    if (!device->command_buffers && !trace_is_on())
        device->command_buffers = find_command_buffers(platform, device->id);
    if (succeeded(status, "clCreateContext") && !device->own_queue) device->own_queue = new_handle(device);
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
    cl_mem handle = cl.clCreateBuffer(device->context, CL_MEM_READ_WRITE | place, size, NULL, &status);
    if (status) return false;
    *memory = (Memory){.handle = handle, .size = size};
    if (pinned)
        memory->host = cl.clEnqueueMapBuffer(device->own_queue, handle, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0,
                                             NULL, NULL, &status);
    else status = cl.clEnqueueWriteBuffer(device->own_queue, handle, CL_FALSE, 0, 1, "", 0, NULL, NULL);
    if (!status) status = cl.clFinish(device->own_queue);
    if (status) cl.clReleaseMemObject(handle);
    else if (!pinned) device->allocated += size;
    return !status;
}

static void release(Adapter *adapter, Memory *memory) {
    OpenclDevice *device = adapter->state;
    if (memory->host) {
        drain(adapter); // any queue may still be transferring its bytes
        cl.clEnqueueUnmapMemObject(device->own_queue, memory->handle, memory->host, 0, NULL, NULL);
        cl.clFinish(device->own_queue);
    } else {
        drop_command_buffers(device->command_buffers, NULL);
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
    if (!queue) return NULL;
    *queue = (Queue){device, new_handle(device)};
    os_lock(&device->mutex);
    const bool ok = queue->handle && APPEND(device->queues, queue->handle);
    os_unlock(&device->mutex);
    if (ok) return queue;
    destroy_queue(queue);
    return NULL;
}

static bool finish(Queue *queue) { return CALL(clFinish, queue->handle); }

// A transfer of no bytes is an error in OpenCL 1.2.
static bool write_memory(Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool lasting) {
    return !size ||
           CALL(clEnqueueWriteBuffer, queue->handle, memory->handle, !lasting, offset, size, data, 0, NULL, NULL);
}

static bool read_memory(Queue *queue, const Memory *memory, u64 offset, void *data, u64 size) {
    return !size ||
           CALL(clEnqueueReadBuffer, queue->handle, memory->handle, CL_FALSE, offset, size, data, 0, NULL, NULL);
}

static bool copy(Queue *queue, const Memory *to, u64 to_offset, const Memory *from, u64 from_offset, u64 size) {
    return !size || CALL(clEnqueueCopyBuffer, queue->handle, from->handle, to->handle, from_offset, to_offset, size, 0,
                         NULL, NULL);
}

static bool fill(Queue *queue, const Memory *memory, u64 offset, u8 value, u64 size) {
    const u32 word = value * 0x01010101u;
    return !size || CALL(clEnqueueFillBuffer, queue->handle, memory->handle, &word, (offset | size) % 4 ? 1 : 4, offset,
                         size, 0, NULL, NULL);
}

static void *map(Queue *queue, const Memory *memory, u64 offset, u64 size) {
    cl_int status;
    void *bytes = cl.clEnqueueMapBuffer(queue->handle, memory->handle, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, offset,
                                        size, 0, NULL, NULL, &status);
    return succeeded(status, "clEnqueueMapBuffer") ? bytes : NULL;
}

static bool unmap(Queue *queue, const Memory *memory, void *bytes) {
    return CALL(clEnqueueUnmapMemObject, queue->handle, memory->handle, bytes, 0, NULL, NULL);
}

static Event *create_event(Adapter *adapter) {
    (void)adapter;
    return NEW(Event);
}

static void forget(cl_event *event) {
    if (*event) cl.clReleaseEvent(*event);
    *event = NULL;
}

static void destroy_event(Event *event) {
    forget(&event->marker);
    free(event);
}

static bool record_event(Queue *queue, Event *event) {
    forget(&event->marker);
    return CALL(clEnqueueMarkerWithWaitList, queue->handle, 0, NULL, &event->marker) && CALL(clFlush, queue->handle);
}

static bool wait_for_event(Queue *queue, Event *event) {
    return !event->marker || CALL(clEnqueueBarrierWithWaitList, queue->handle, 1, &event->marker, NULL);
}

static bool finish_event(Event *event) { return !event->marker || CALL(clWaitForEvents, 1, &event->marker); }

// The caller frees it.
static char *build_log(const Adapter *adapter, cl_program program) {
    cl_device_id id = ((OpenclDevice *)adapter->state)->id;
    size_t size = 0;
    cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = allocate_zeroed(size + 1, 1);
    if (log) cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    return log;
}

// Intel's CPU compiler emulates the sub-groups of a kernel that it cannot vectorize, and then gets some shuffles wrong.
static bool emulates_subgroups(const Adapter *adapter, cl_program program) {
    char *log = adapter->is_cpu && adapter->subgroup_width ? build_log(adapter, program) : NULL;
    const bool emulates = log && strstr(log, "was not vectorized");
    free(log);
    return emulates;
}

static void log_build_failure(const Adapter *adapter, cl_program program, const char *name) {
    char *log = build_log(adapter, program);
    if (!log) return;
    log_error("the OpenCL driver of %s could not compile %s; update it, or try GGML_KILN_DISABLE=matrix,subgroups. It "
              "said:\n%s",
              adapter->name, name, log);
    free(log);
}

static bool compile(Adapter *adapter, const char *name, const char *source, Binary *binary) {
    OpenclDevice *device = adapter->state;
    cl_int status;
    cl_program program = cl.clCreateProgramWithSource(device->context, 1, &source, NULL, &status);
    if (!succeeded(status, "clCreateProgramWithSource")) return false;
    // Intel's cards with a matrix unit can give half as many threads twice the registers.
    const bool doubles = adapter->dpas_width && strstr(source, "\n#define REGISTERS 256\n");
    char options[128];
    snprintf(options, sizeof options, "%s%s", device->build_options, doubles ? " -cl-intel-256-GRF-per-thread" : "");
    bool ok = !cl.clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    if (ok && emulates_subgroups(adapter, program)) {
        snprintf(options, sizeof options, "%s -DWITHOUT_SUBGROUPS", device->build_options);
        ok = !cl.clBuildProgram(program, 1, &device->id, options, NULL, NULL);
    }
    if (!ok) log_build_failure(adapter, program, name);
    ok = ok && CALL(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof binary->size, &binary->size, NULL) &&
         (binary->bytes = allocate_zeroed(binary->size, 1)) &&
         CALL(clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary->bytes, &binary->bytes, NULL);
    cl.clReleaseProgram(program);
    return ok;
}

// A kernel with many registers may be limited to smaller work-groups than its device. NVIDIA always answers 256.
static bool has_room(const Adapter *adapter, cl_kernel kernel) {
    cl_device_id id = ((OpenclDevice *)adapter->state)->id;
    size_t most = SIZE_MAX, needed[3] = {0};
    cl.clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, NULL);
    cl.clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof needed, needed, NULL);
    return needed[0] <= larger(most, adapter->ptx ? adapter->max_threads : 0);
}

static bool load(Adapter *adapter, Binary binary, Program *program) {
    OpenclDevice *device = adapter->state;
    const unsigned char *bytes = binary.bytes;
    cl_int status;
    program->module =
        cl.clCreateProgramWithBinary(device->context, 1, &device->id, &binary.size, &bytes, NULL, &status);
    if (status) return false;
    // A binary may have been built for more registers. No options means its own; different ones may mean anything.
    const char *options = adapter->dpas_width ? NULL : device->build_options;
    status = cl.clBuildProgram(program->module, 1, &device->id, options, NULL, NULL);
    if (!status) program->function = cl.clCreateKernel(program->module, program->name, &status);
    if (!status && has_room(adapter, program->function)) return true;
    if (!status) cl.clReleaseKernel(program->function);
    cl.clReleaseProgram(program->module);
    return false;
}

static bool set_arguments(Recorded *r, const Launch *l) {
    r->groups = l->groups, r->threads = l->threads;
    bool ok = CALL(clSetKernelArg, r->kernel, 0, l->args_bytes, l->args) &&
              CALL(clSetKernelArg, r->kernel, 1, larger(l->shared_bytes, 16), NULL);
    for (cl_uint i = 0; ok && i < MAX_LAUNCH_BUFFERS; i++)
        ok = CALL(clSetKernelArg, r->kernel, 2 + i, sizeof(cl_mem), &l->buffers[i]);
    return ok;
}

static bool set_stamps(cl_kernel kernel, cl_mem stamps, size_t index) {
    const u32 first = (u32)(index * sizeof(LaunchTimes) / sizeof(u64));
    return CALL(clSetKernelArg, kernel, 2 + MAX_LAUNCH_BUFFERS, sizeof(cl_mem), &stamps) &&
           CALL(clSetKernelArg, kernel, 3 + MAX_LAUNCH_BUFFERS, sizeof first, &first);
}

static bool enqueue(Queue *queue, Recorded *r, bool timed, size_t index, size_t count) {
    const size_t items = r->groups * r->threads;
    forget(&r->event);
    return CALL(clEnqueueNDRangeKernel, queue->handle, r->kernel, 1, NULL, &items, &r->threads, 0, NULL,
                timed ? &r->event : NULL) &&
           ((index % FLUSH_INTERVAL && index + 1 < count) || CALL(clFlush, queue->handle));
}

static bool launch_all(Queue *queue, const Launch *launches, size_t count) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Recorded once = {.kernel = launches[i].program->function};
        ok = set_arguments(&once, &launches[i]) && (!queue->device->stamps || set_stamps(once.kernel, NULL, 0)) &&
             enqueue(queue, &once, false, i, count);
    }
    return ok;
}

static void note_change(Recording *recording) {
    if (recording->unchanged_runs > SETTLED_RUNS)
        drop_command_buffers(recording->queue->device->command_buffers, recording->launches);
    recording->unchanged_runs = 0;
}

static void discard(Recording *recording) {
    note_change(recording);
    for (Recorded *r = recording->launches; r < recording->launches + recording->count; r++) {
        forget(&r->event);
        if (r->kernel) cl.clReleaseKernel(r->kernel);
    }
    if (recording->stamps) cl.clReleaseMemObject(recording->stamps);
    free(recording);
}

static bool amend(Recording *recording, size_t index, const Launch *launch) {
    note_change(recording);
    return set_arguments(&recording->launches[index], launch);
}

static Recording *record(Queue *queue, const Launch *launches, size_t count, bool timed) {
    Recording *recording = allocate_zeroed(1, sizeof *recording + count * sizeof(Recorded));
    if (!recording) return NULL;
    const bool stamps = queue->device->stamps;
    recording->queue = queue, recording->timed = timed && !stamps, recording->count = count;
    cl_int status = CL_SUCCESS;
    if (timed && stamps)
        recording->stamps = cl.clCreateBuffer(queue->device->context, CL_MEM_READ_WRITE,
                                              larger(count, 1) * sizeof(LaunchTimes), NULL, &status);
    bool ok = succeeded(status, "clCreateBuffer");
    for (size_t i = 0; ok && i < count; i++) {
        recording->launches[i].kernel =
            cl.clCreateKernel(launches[i].program->module, launches[i].program->name, &status);
        ok = succeeded(status, "clCreateKernel") && amend(recording, i, &launches[i]) &&
             (!stamps || set_stamps(recording->launches[i].kernel, recording->stamps, i));
    }
    if (ok) return recording;
    discard(recording);
    return NULL;
}

static bool replay(Recording *recording) {
    Queue *queue = recording->queue;
    if (++recording->unchanged_runs > SETTLED_RUNS &&
        enqueue_command_buffer(queue->device->command_buffers, queue->handle, recording->launches, recording->count))
        return CALL(clFlush, queue->handle);
    bool ok = !recording->stamps ||
              fill(queue, &(Memory){.handle = recording->stamps}, 0, 0, recording->count * sizeof(LaunchTimes));
    for (size_t i = 0; ok && i < recording->count; i++)
        ok = enqueue(queue, &recording->launches[i], recording->timed, i, recording->count);
    return ok;
}

static bool read_times(Recording *recording, LaunchTimes *times) {
    if (recording->stamps)
        return read_memory(recording->queue, &(Memory){.handle = recording->stamps}, 0, times,
                           recording->count * sizeof *times);
    for (size_t i = 0; i < recording->count; i++) {
        times[i] = (LaunchTimes){.pending = recording->launches[i].event};
        recording->launches[i].event = NULL;
    }
    return true;
}

static bool settle_times(LaunchTimes *times, size_t count) {
    enum { PROFILING_COMMAND_COMPLETE = 0x1284 }; // from OpenCL 2.0
    bool ok = true, has_complete = true;
    for (LaunchTimes *t = times; t < times + count; t++) {
        cl_event event = t->pending;
        if (!event) { // stamped
            t->started = t->released = ~t->started;
            continue;
        }
        ok = ok && CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED, sizeof(u64), &t->queued, NULL) &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_SUBMIT, sizeof(u64), &t->submitted, NULL) &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, sizeof(u64), &t->started, NULL) &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof(u64), &t->ended, NULL);
        has_complete = has_complete &&
                       !cl.clGetEventProfilingInfo(event, PROFILING_COMMAND_COMPLETE, sizeof(u64), &t->completed, NULL);
        t->released = t->started;
        forget(&event);
    }
    return ok;
}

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
    .compile = compile,
    .load = load,
    .launch = launch_all,
    .record = record,
    .amend = amend,
    .replay = replay,
    .read_times = read_times,
    .settle_times = settle_times,
    .discard = discard,
};
