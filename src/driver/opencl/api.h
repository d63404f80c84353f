// What the driver's files share. The OpenCL functions are found in the system's loader at run time.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "base/alloc.h"
#include "base/os.h"
#include "driver/driver.h"

// clang-format off
#define OPENCL_FUNCTIONS(ROW) \
    ROW(clGetPlatformIDs) ROW(clGetDeviceIDs) ROW(clGetDeviceInfo) ROW(clCreateContext) \
    ROW(clCreateCommandQueue) ROW(clReleaseCommandQueue) ROW(clFlush) ROW(clFinish) \
    ROW(clCreateBuffer) ROW(clReleaseMemObject) ROW(clEnqueueMapBuffer) ROW(clEnqueueUnmapMemObject) \
    ROW(clEnqueueWriteBuffer) ROW(clEnqueueReadBuffer) ROW(clEnqueueCopyBuffer) ROW(clEnqueueFillBuffer) \
    ROW(clEnqueueMarkerWithWaitList) ROW(clEnqueueBarrierWithWaitList) ROW(clWaitForEvents) ROW(clReleaseEvent) \
    ROW(clGetEventProfilingInfo) ROW(clCreateProgramWithSource) ROW(clCreateProgramWithBinary) ROW(clBuildProgram) \
    ROW(clGetProgramInfo) ROW(clGetProgramBuildInfo) ROW(clReleaseProgram) ROW(clCreateKernel) ROW(clReleaseKernel) \
    ROW(clGetKernelWorkGroupInfo) ROW(clSetKernelArg) ROW(clEnqueueNDRangeKernel) \
    ROW(clGetExtensionFunctionAddressForPlatform)
// clang-format on

#define OPENCL_POINTER(name) typeof(name) *name;
typedef struct {
    OPENCL_FUNCTIONS(OPENCL_POINTER)
} OpenclApi;

extern OpenclApi cl;

// Logs a failure.
bool opencl_succeeded(cl_int status, const char *call);
#define CALL(function, ...) opencl_succeeded(cl.function(__VA_ARGS__), #function)

static inline void forget_event(cl_event *event) {
    if (*event) cl.clReleaseEvent(*event);
    *event = nullptr;
}

typedef struct CommandBuffers CommandBuffers;

// An adapter's state.
typedef struct {
    cl_device_id id;
    cl_context context;
    cl_command_queue own_queue; // for allocating
    bool reports_free_memory;   // as AMD's driver does
    bool stamps;                // kernels time themselves, for the trace
    const char *build_options;
    CommandBuffers *command_buffers; // may be nullptr
    _Atomic u64 allocated;
    Mutex mutex;
    LIST(cl_command_queue) queues;
} OpenclDevice;

struct Queue {
    OpenclDevice *device;
    cl_command_queue handle;
};

// Zero if the device does not answer. Any integer up to 64 bits.
u64 opencl_number(cl_device_id id, cl_device_info query);

// The caller frees it. A zero follows the last byte.
void *opencl_answer(cl_device_id id, cl_device_info query, size_t *size);

size_t opencl_discover(Adapter *adapters, size_t most, char *reason, size_t reason_size);
u64 opencl_free_memory(Adapter *adapter);
