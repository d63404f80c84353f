#include "driver/opencl/programs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"

// The caller frees it.
static char *build_log(const Adapter *adapter, cl_program program) {
    cl_device_id id = ((OpenclDevice *)adapter->state)->id;
    size_t size = 0;
    cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    char *log = allocate_zeroed(size + 1, 1);
    if (log) cl.clGetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, log, nullptr);
    return log;
}

// Intel's CPU compiler emulates the sub-groups of a kernel that it cannot vectorize, and then gets some shuffles wrong.
static bool emulates_subgroups(const Adapter *adapter, cl_program program) {
    char *log = adapter->is_cpu && adapter->subgroup_width ? build_log(adapter, program) : nullptr;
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

bool opencl_compile(Adapter *adapter, const char *name, const char *source, Binary *binary) {
    OpenclDevice *device = adapter->state;
    cl_int status;
    cl_program program = cl.clCreateProgramWithSource(device->context, 1, &source, nullptr, &status);
    if (!opencl_succeeded(status, "clCreateProgramWithSource")) return false;
    // Intel's cards with a matrix unit can give half as many threads twice the registers.
    const bool doubles = adapter->dpas_width && strstr(source, "\n#define REGISTERS 256\n");
    char options[128];
    snprintf(options, sizeof options, "%s%s", device->build_options, doubles ? " -cl-intel-256-GRF-per-thread" : "");
    bool ok = !cl.clBuildProgram(program, 1, &device->id, options, nullptr, nullptr);
    if (ok && emulates_subgroups(adapter, program)) {
        snprintf(options, sizeof options, "%s -DWITHOUT_SUBGROUPS", device->build_options);
        ok = !cl.clBuildProgram(program, 1, &device->id, options, nullptr, nullptr);
    }
    if (!ok) log_build_failure(adapter, program, name);
    ok = ok && CALL(clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES, sizeof binary->size, &binary->size, nullptr) &&
         (binary->bytes = allocate_zeroed(binary->size, 1)) &&
         CALL(clGetProgramInfo, program, CL_PROGRAM_BINARIES, sizeof binary->bytes, &binary->bytes, nullptr);
    cl.clReleaseProgram(program);
    return ok;
}

// A kernel with many registers may be limited to smaller work-groups than its device. NVIDIA always answers 256.
static bool has_room(const Adapter *adapter, cl_kernel kernel) {
    cl_device_id id = ((OpenclDevice *)adapter->state)->id;
    size_t most = SIZE_MAX, needed[3] = {};
    cl.clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, nullptr);
    cl.clGetKernelWorkGroupInfo(kernel, id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof needed, needed, nullptr);
    return needed[0] <= larger(most, adapter->ptx ? adapter->max_threads : 0);
}

bool opencl_load(Adapter *adapter, Binary binary, Program *program) {
    OpenclDevice *device = adapter->state;
    const unsigned char *bytes = binary.bytes;
    cl_int status;
    program->module =
        cl.clCreateProgramWithBinary(device->context, 1, &device->id, &binary.size, &bytes, nullptr, &status);
    if (status) return false;
    // A binary may have been built for more registers. No options means its own; different ones may mean anything.
    const char *options = adapter->dpas_width ? nullptr : device->build_options;
    status = cl.clBuildProgram(program->module, 1, &device->id, options, nullptr, nullptr);
    if (!status) program->function = cl.clCreateKernel(program->module, program->name, &status);
    if (!status && has_room(adapter, program->function)) return true;
    if (!status) cl.clReleaseKernel(program->function);
    cl.clReleaseProgram(program->module);
    return false;
}
