// An OpenCL layer that makes Intel's CPU runtime pose as a GPU, with that card's extensions and limits. Kiln chooses
// the card's kernels, and they run on the models in instructions.h. The loader finds it through OPENCL_LAYERS.
//   KILN_STAND_IN_CARD     the card to be, such as dg2
//   KILN_STAND_IN_FAULT    "shuffle" or "multiply": that instruction is wrong; "build": the first kernel does not
//                          compile; "cramped": it is limited to work-groups of 16; "commands": no command buffer can be
//                          enqueued
//   KILN_STAND_IN_SOURCES  a folder that receives each kernel's source and options; then nothing runs
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/os.h"

#define INTEL "cl_khr_fp16 cl_intel_subgroups cl_intel_required_subgroup_size cl_intel_subgroup_local_block_io"
#define XMX INTEL " cl_intel_subgroup_matrix_multiply_accumulate"
#define AMD "cl_khr_fp16 cl_amd_device_attribute_query"

static const struct Card {
    const char *name, *extensions;
    size_t widths[3];
    cl_uint wave, units;
    size_t group_size;
    cl_ulong local_bytes, largest_allocation;
    cl_bool integrated;
} CARDS[] = {
    {"tgllp", INTEL, {8, 16, 32}, 0, 96, 512, KIB(64), MIB(4096) - KIB(8), CL_TRUE},
    {"dg2", XMX, {8, 16, 32}, 0, 512, 1024, KIB(64), MIB(4096) - KIB(8), CL_FALSE},
    {"pvc", XMX, {16, 32}, 0, 1024, 1024, KIB(128), MIB(4096) - KIB(8), CL_FALSE},
    {"gfx90a", AMD, {0}, 64, 104, 256, KIB(64), MIB(8192), CL_FALSE},
    {"gfx1100", AMD, {0}, 32, 48, 256, KIB(64), MIB(8192), CL_FALSE},
    {"gfx1201", AMD, {0}, 32, 32, 256, KIB(64), MIB(8192), CL_FALSE},
    {"least", "", {0}, 0, 2, 256, KIB(32), MIB(128), CL_FALSE}, // what Kiln asks of any device
};

static const struct Card *card;
static const char *fault, *sources;
static atomic_flag struck = ATOMIC_FLAG_INIT;
static char *models, version[128];
static cl_icd_dispatch own, runtime;

static cl_int give(const void *value, size_t size, size_t room, void *to, size_t *size_to) {
    if (size_to) *size_to = size;
    if (to && room < size) return CL_INVALID_VALUE;
    if (to) memcpy(to, value, size);
    return CL_SUCCESS;
}
#define GIVE(value) give(&(value), sizeof(value), room, to, size_to)
#define GIVE_TEXT(text) give(text, strlen(text) + 1, room, to, size_to)

static cl_int device_info(cl_device_id id, cl_device_info query, size_t room, void *to, size_t *size_to) {
    static const cl_device_type GPU = CL_DEVICE_TYPE_GPU;
    switch (query) {
    case CL_DEVICE_TYPE: return GIVE(GPU);
    case CL_DEVICE_HOST_UNIFIED_MEMORY: return GIVE(card->integrated);
    case CL_DEVICE_NAME: return GIVE_TEXT(card->name);
    case CL_DRIVER_VERSION: return GIVE_TEXT(version);
    case CL_DEVICE_EXTENSIONS: return GIVE_TEXT(card->extensions);
    case CL_DEVICE_SUB_GROUP_SIZES_INTEL: return GIVE(card->widths);
    case CL_DEVICE_WAVEFRONT_WIDTH_AMD: return GIVE(card->wave);
    case CL_DEVICE_MAX_COMPUTE_UNITS: return GIVE(card->units);
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: return GIVE(card->group_size);
    case CL_DEVICE_LOCAL_MEM_SIZE: return GIVE(card->local_bytes);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: return GIVE(card->largest_allocation);
    default: return runtime.clGetDeviceInfo(id, query, room, to, size_to);
    }
}

// The thread that creates a program also builds it.
static thread_local char saved_path[4096];

// Returns a kernel of the same name that does nothing.
static char *save_source(const char *source) {
    static atomic_uint count;
    char name[64], *empty;
    sscanf(strstr(source, "#define KERNEL_NAME"), "#define KERNEL_NAME %63s", name);
    snprintf(saved_path, sizeof saved_path, "%s/%s-%u.cl", sources, name, count++);
    const bool saved = os_replace_file(saved_path, source, strlen(source));
    return saved && asprintf(&empty, "__kernel void %s() {}", name) > 0 ? empty : nullptr;
}

// Loops stay rolled, as on any CPU.
static char *with_models(const char *source) {
    const int planted = !strcmp(fault, "shuffle") ? 1 : !strcmp(fault, "multiply") ? 2 : 0;
    const bool breaks = !strcmp(fault, "build") && !atomic_flag_test_and_set(&struck);
    char *text;
    if (asprintf(&text, "#define MODEL_WAVE %u\n#define MODEL_FAULT %d\n%s%s%s", card->wave, planted,
                 breaks ? "#error planted\n" : "", *card->extensions ? models : "", source) < 0)
        return nullptr;
    strstr(text, "#define CPU 0")[strlen("#define CPU ")] = '1';
    return text;
}

// Kiln passes one string.
static cl_program create_program(cl_context context, cl_uint count, const char **strings, const size_t *lengths,
                                 cl_int *status) {
    char *text = sources ? save_source(*strings) : with_models(*strings);
    cl_program program = runtime.clCreateProgramWithSource(context, 1, (const char **)&text, nullptr, status);
    free(text);
    return program;
}

// The CPU runtime knows none of the options that only a card has.
static cl_int build_program(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                            void (*notify)(cl_program, void *), void *context) {
    char path[sizeof saved_path + 8];
    snprintf(path, sizeof path, "%s.options", saved_path);
    if (*saved_path && !os_replace_file(path, options, strlen(options))) return CL_OUT_OF_RESOURCES;
    *saved_path = 0;
    return runtime.clBuildProgram(program, count, ids, "-cl-std=CL1.2 -w", notify, context);
}

static cl_int group_info(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info query, size_t room, void *to,
                         size_t *size_to) {
    static const size_t CRAMPED = 16;
    if (query == CL_KERNEL_WORK_GROUP_SIZE && !strcmp(fault, "cramped") && !atomic_flag_test_and_set(&struck))
        return GIVE(CRAMPED);
    return runtime.clGetKernelWorkGroupInfo(kernel, id, query, room, to, size_to);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    if (size <= card->largest_allocation) return runtime.clCreateBuffer(context, flags, size, host, status);
    *status = CL_INVALID_BUFFER_SIZE;
    return nullptr;
}

// An integrated card refuses what should have been written in place.
static cl_int write_buffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset, size_t size,
                           const void *data, cl_uint waits, const cl_event *list, cl_event *done) {
    if (card->integrated && size >= MIB(1)) return CL_INVALID_OPERATION;
    return runtime.clEnqueueWriteBuffer(queue, memory, blocks, offset, size, data, waits, list, done);
}

static cl_int refuse() { return CL_OUT_OF_RESOURCES; }

static void *extension_function(cl_platform_id platform, const char *name) {
    if (!strcmp(fault, "commands") && !strcmp(name, "clEnqueueCommandBufferKHR")) return (void *)refuse;
    return runtime.clGetExtensionFunctionAddressForPlatform(platform, name);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (!value && size > card->local_bytes) return CL_OUT_OF_RESOURCES;
    return sources ? CL_SUCCESS : runtime.clSetKernelArg(kernel, index, size, value);
}

static cl_int enqueue(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                      const size_t *items, const size_t *threads, cl_uint waits, const cl_event *list, cl_event *done) {
    if (*threads > card->group_size) return CL_INVALID_WORK_GROUP_SIZE;
    return runtime.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, items, threads, waits, list, done);
}

#define EXPORT [[gnu::visibility("default")]]

EXPORT cl_int clGetLayerInfo(cl_layer_info query, size_t room, void *to, size_t *size_to) {
    static const cl_layer_api_version VERSION = CL_LAYER_API_VERSION_100;
    return query == CL_LAYER_API_VERSION ? GIVE(VERSION) : CL_INVALID_VALUE;
}

// The driver's version holds all that changes a binary, since Kiln keys its cache by it.
EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *own_count,
                          const cl_icd_dispatch **table) {
    const char *name = getenv("KILN_STAND_IN_CARD");
    for (size_t i = 0; name && i < COUNT_OF(CARDS); i++)
        if (!strcmp(CARDS[i].name, name)) card = &CARDS[i];
    size_t size;
    char *text = os_read_file(INSTRUCTIONS_PATH, &size);
    models = text ? strndup(text, size) : nullptr;
    free(text);
    if (!card || !models) return CL_INVALID_VALUE;
    fault = getenv("KILN_STAND_IN_FAULT") ? getenv("KILN_STAND_IN_FAULT") : "";
    sources = getenv("KILN_STAND_IN_SOURCES");
    snprintf(version, sizeof version, "stand-in %08x %s%s", (u32)hash_bytes(models, size, 0).low, fault,
             sources ? " empty" : "");

    *own_count = (cl_uint)smaller(count, sizeof own / sizeof(void *));
    memcpy(&runtime, next, *own_count * sizeof(void *));
    own = runtime;
    own.clGetDeviceInfo = device_info, own.clCreateProgramWithSource = create_program;
    own.clBuildProgram = build_program, own.clGetKernelWorkGroupInfo = group_info;
    own.clCreateBuffer = create_buffer, own.clSetKernelArg = set_argument, own.clEnqueueNDRangeKernel = enqueue;
    own.clEnqueueWriteBuffer = write_buffer, own.clGetExtensionFunctionAddressForPlatform = extension_function;
    *table = &own;
    return CL_SUCCESS;
}
