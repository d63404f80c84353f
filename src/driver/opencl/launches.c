#include "driver/opencl/launches.h"

#include <stdlib.h>

#include "driver/opencl/command_buffers.h"

#define FLUSH_INTERVAL 8 // launches; a device starts on them only when they are flushed
#define SETTLED_RUNS 2   // of a recording without a change, after which a command buffer is worth making

struct Recording {
    Queue *queue;
    bool timed;    // by events
    cl_mem stamps; // or else by the kernels: a LaunchTimes for each
    u64 unchanged_runs;
    size_t count;
    Recorded launches[];
};

static bool set_arguments(Recorded *r, const Launch *l) {
    r->groups = l->groups, r->threads = l->threads;
    bool ok = CALL(clSetKernelArg, r->kernel, 0, l->args_bytes, l->args) &&
              CALL(clSetKernelArg, r->kernel, 1, larger(l->shared_bytes, 16), nullptr);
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
    forget_event(&r->event);
    return CALL(clEnqueueNDRangeKernel, queue->handle, r->kernel, 1, nullptr, &items, &r->threads, 0, nullptr,
                timed ? &r->event : nullptr) &&
           ((index % FLUSH_INTERVAL && index + 1 < count) || CALL(clFlush, queue->handle));
}

bool opencl_launch(Queue *queue, const Launch *launches, size_t count) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Recorded once = {.kernel = launches[i].program->function};
        ok = set_arguments(&once, &launches[i]) && (!queue->device->stamps || set_stamps(once.kernel, nullptr, 0)) &&
             enqueue(queue, &once, false, i, count);
    }
    return ok;
}

static void note_change(Recording *recording) {
    if (recording->unchanged_runs > SETTLED_RUNS)
        drop_command_buffers(recording->queue->device->command_buffers, recording->launches);
    recording->unchanged_runs = 0;
}

void opencl_discard(Recording *recording) {
    note_change(recording);
    for (Recorded *r = recording->launches; r < recording->launches + recording->count; r++) {
        forget_event(&r->event);
        if (r->kernel) cl.clReleaseKernel(r->kernel);
    }
    if (recording->stamps) cl.clReleaseMemObject(recording->stamps);
    free(recording);
}

bool opencl_amend(Recording *recording, size_t index, const Launch *launch) {
    note_change(recording);
    return set_arguments(&recording->launches[index], launch);
}

Recording *opencl_record(Queue *queue, const Launch *launches, size_t count, bool timed) {
    Recording *recording = allocate_zeroed(1, sizeof *recording + count * sizeof(Recorded));
    if (!recording) return nullptr;
    const bool stamps = queue->device->stamps;
    recording->queue = queue, recording->timed = timed && !stamps, recording->count = count;
    cl_int status = CL_SUCCESS;
    if (timed && stamps)
        recording->stamps = cl.clCreateBuffer(queue->device->context, CL_MEM_READ_WRITE,
                                              larger(count, 1) * sizeof(LaunchTimes), nullptr, &status);
    bool ok = opencl_succeeded(status, "clCreateBuffer");
    for (size_t i = 0; ok && i < count; i++) {
        recording->launches[i].kernel =
            cl.clCreateKernel(launches[i].program->module, launches[i].program->name, &status);
        ok = opencl_succeeded(status, "clCreateKernel") && opencl_amend(recording, i, &launches[i]) &&
             (!stamps || set_stamps(recording->launches[i].kernel, recording->stamps, i));
    }
    if (ok) return recording;
    opencl_discard(recording);
    return nullptr;
}

bool opencl_replay(Recording *recording) {
    Queue *queue = recording->queue;
    if (++recording->unchanged_runs > SETTLED_RUNS &&
        enqueue_command_buffer(queue->device->command_buffers, queue->handle, recording->launches, recording->count))
        return CALL(clFlush, queue->handle);
    bool ok = !recording->stamps || OPENCL_DRIVER.fill(queue, &(Memory){.handle = recording->stamps}, 0, 0,
                                                       recording->count * sizeof(LaunchTimes));
    for (size_t i = 0; ok && i < recording->count; i++)
        ok = enqueue(queue, &recording->launches[i], recording->timed, i, recording->count);
    return ok;
}

bool opencl_read_times(Recording *recording, LaunchTimes *times) {
    if (recording->stamps)
        return OPENCL_DRIVER.read(recording->queue, &(Memory){.handle = recording->stamps}, 0, times,
                                  recording->count * sizeof *times);
    for (size_t i = 0; i < recording->count; i++) {
        times[i] = (LaunchTimes){.pending = recording->launches[i].event};
        recording->launches[i].event = nullptr;
    }
    return true;
}

bool opencl_settle_times(LaunchTimes *times, size_t count) {
    enum { PROFILING_COMMAND_COMPLETE = 0x1284 }; // from OpenCL 2.0
    bool ok = true, has_complete = true;
    for (LaunchTimes *t = times; t < times + count; t++) {
        cl_event event = t->pending;
        if (!event) { // stamped
            t->started = t->released = ~t->started;
            continue;
        }
        ok = ok &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED, sizeof(u64), &t->queued, nullptr) &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_SUBMIT, sizeof(u64), &t->submitted, nullptr) &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, sizeof(u64), &t->started, nullptr) &&
             CALL(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof(u64), &t->ended, nullptr);
        has_complete = has_complete && !cl.clGetEventProfilingInfo(event, PROFILING_COMMAND_COMPLETE, sizeof(u64),
                                                                   &t->completed, nullptr);
        t->released = t->started;
        forget_event(&event);
    }
    return ok;
}
