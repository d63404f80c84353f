// Finds OpenCL devices and what they can do. Capabilities decide; a name counts only for a known fault.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver/opencl/api.h"

#define BUILD_OPTIONS "-cl-std=CL1.2 -w"

// Queries from extensions, which older headers lack.
enum {
    NVIDIA_CAPABILITY_MAJOR = 0x4000,
    NVIDIA_CAPABILITY_MINOR = 0x4001,
    AMD_FREE_KIB = 0x4039,
    AMD_WAVE_WIDTH = 0x4043,
    INTEL_SUBGROUP_SIZES = 0x4108,
    PCI_BUS_INFO = 0x410f
};

OpenclApi cl;

u64 opencl_number(cl_device_id id, cl_device_info query) {
    u64 value = 0;
    cl.clGetDeviceInfo(id, query, sizeof value, &value, nullptr);
    return value;
}

void *opencl_answer(cl_device_id id, cl_device_info query, size_t *size) {
    *size = 0;
    cl.clGetDeviceInfo(id, query, 0, nullptr, size);
    void *bytes = allocate_zeroed(*size + 1, 1);
    if (bytes) cl.clGetDeviceInfo(id, query, *size, bytes, nullptr);
    return bytes;
}

static void copy_text(cl_device_id id, cl_device_info query, char *to, size_t to_size) {
    size_t size;
    char *text = opencl_answer(id, query, &size);
    snprintf(to, to_size, "%s", text ? text : "");
    free(text);
}

static bool has_extension(const char *extensions, const char *name) {
    const size_t length = strlen(name);
    for (const char *at = extensions; (at = strstr(at, name)); at += length)
        if (at[length] == ' ' || !at[length]) return true;
    return false;
}

// A runtime that lists every size from zero on only imitates sub-groups, and its shuffles give wrong values.
// A GPU's threads have too few registers for 32 lanes. Its matrix unit needs the least width.
static void find_intel_units(cl_device_id id, const char *extensions, Adapter *a) {
    if (!has_extension(extensions, "cl_intel_subgroups") ||
        !has_extension(extensions, "cl_intel_required_subgroup_size"))
        return;
    size_t bytes, widths = 0;
    size_t *sizes = opencl_answer(id, INTEL_SUBGROUP_SIZES, &bytes);
    for (size_t i = 0; sizes && sizes[0] && i < bytes / sizeof *sizes; i++) widths |= sizes[i] & (8 | 16 | 32 | 64);
    free(sizes);
    const u32 least = (u32)(widths & -widths);
    a->subgroup_width = a->is_cpu && widths & 32 ? 32 : least;
    if (least <= 16 && has_extension(extensions, "cl_intel_subgroup_matrix_multiply_accumulate") &&
        has_extension(extensions, "cl_intel_subgroup_local_block_io"))
        a->dpas_width = least;
}

// AMD's driver gives the architecture only as the device's name, as in gfx90a:xnack-.
static void find_amd_units(cl_device_id id, const char *extensions, Adapter *a) {
    if (!has_extension(extensions, "cl_amd_device_attribute_query") || strncmp(a->name, "gfx", 3) != 0) return;
    const u64 width = opencl_number(id, AMD_WAVE_WIDTH);
    if (width != 32 && width != 64) return;
    a->amd = (u32)strtoul(a->name + 3, nullptr, 16), a->subgroup_width = (u32)width;
    a->wmma = a->amd >= 0x1100 && a->amd <= 0x1201 && width == 32;
    a->mfma = a->amd == 0x908 || a->amd == 0x90a || (a->amd >= 0x940 && a->amd <= 0x950);
}

// PoCL 7.1 gives each thread its own copy of a private variable that lives across a barrier, but picks the wrong copy
// where the optimizer has made a pointer choose between two variables. A loop over a two-element array is enough.
static bool miscompiles_barriers(cl_device_id id) {
    char version[256];
    copy_text(id, CL_DEVICE_VERSION, version, sizeof version);
    return opencl_number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU && strcasestr(version, "pocl");
}

// Calling an older driver for what it lacks crashes. Kernels need 64-bit integers, which only the full profile
// promises.
static bool is_usable(cl_device_id id) {
    char version[256], profile[64];
    copy_text(id, CL_DEVICE_VERSION, version, sizeof version);
    copy_text(id, CL_DEVICE_PROFILE, profile, sizeof profile);
    size_t size;
    size_t *widths = opencl_answer(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, &size);
    char *extensions = opencl_answer(id, CL_DEVICE_EXTENSIONS, &(size_t){});
    const bool able = widths && size && extensions &&
                      smaller(widths[0], opencl_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE)) >= 256 &&
                      (strcmp(profile, "EMBEDDED_PROFILE") != 0 || has_extension(extensions, "cles_khr_int64"));
    free(widths), free(extensions);
    return able && strverscmp(version, "OpenCL 1.2") >= 0 && opencl_number(id, CL_DEVICE_AVAILABLE) &&
           opencl_number(id, CL_DEVICE_COMPILER_AVAILABLE) && opencl_number(id, CL_DEVICE_ENDIAN_LITTLE);
}

static bool describe(cl_device_id id, Adapter *a) {
    size_t size;
    char *extensions = is_usable(id) ? opencl_answer(id, CL_DEVICE_EXTENSIONS, &size) : nullptr;
    OpenclDevice *device = extensions ? NEW(OpenclDevice) : nullptr;
    if (!device) {
        free(extensions);
        return false;
    }
    *device =
        (OpenclDevice){.id = id,
                       .mutex = MUTEX_INITIALIZER,
                       .build_options = miscompiles_barriers(id) ? BUILD_OPTIONS " -cl-opt-disable" : BUILD_OPTIONS,
                       .reports_free_memory = has_extension(extensions, "cl_amd_device_attribute_query")};
    const u64 capability =
        has_extension(extensions, "cl_nv_device_attribute_query")
            ? 10 * opencl_number(id, NVIDIA_CAPABILITY_MAJOR) + opencl_number(id, NVIDIA_CAPABILITY_MINOR)
            : 0;
    const u32 ptx = capability >= 61 ? (u32)capability : 0; // the first with a dot product of bytes
    const u32 shared =
        (u32)smaller(opencl_number(id, CL_DEVICE_LOCAL_MEM_SIZE), KIB(128)) - 64; // compilers keep a few bytes
    *a = (Adapter){.driver = &OPENCL_DRIVER,
                   .state = device,
                   .is_cpu = opencl_number(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU,
                   .is_integrated = opencl_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY),
                   .memory = opencl_number(id, CL_DEVICE_GLOBAL_MEM_SIZE),
                   .largest_allocation = opencl_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                   .units = (u32)opencl_number(id, CL_DEVICE_MAX_COMPUTE_UNITS),
                   .max_threads = (u32)opencl_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                   .group_shared_bytes = shared,
                   .unit_shared_bytes = shared,
                   .ptx = ptx,
                   .matrix = ptx >= 75};
    copy_text(id, CL_DEVICE_NAME, a->name, sizeof a->name);
    copy_text(id, CL_DRIVER_VERSION, a->driver_version, sizeof a->driver_version);
    find_intel_units(id, extensions, a);
    find_amd_units(id, extensions, a);
    a->subgroups = ptx || a->subgroup_width >= 32;
    a->halves = a->subgroup_width && !a->is_cpu && has_extension(extensions, "cl_khr_fp16");
    a->zero_copy = a->is_integrated && !a->is_cpu && !device->reports_free_memory; // AMD's has memory set aside
    cl_uint pci[4];
    if (has_extension(extensions, "cl_khr_pci_bus_info") &&
        !cl.clGetDeviceInfo(id, PCI_BUS_INFO, sizeof pci, pci, nullptr))
        snprintf(a->pci_address, sizeof a->pci_address, "%04x:%02x:%02x.%x", pci[0] & 0xffff, pci[1] & 0xff,
                 pci[2] & 0xff, pci[3] & 0xf);
    free(extensions);
    return true;
}

size_t opencl_discover(Adapter *adapters, size_t most, char *reason, size_t reason_size) {
#define NAME(name) #name "\0"
    void *library = os_load_library("libOpenCL.so.1");
    if (!library || os_symbols(library, OPENCL_FUNCTIONS(NAME), &cl)) {
        snprintf(reason, reason_size,
                 "no loader libOpenCL.so.1 for version 1.2 (install ocl-icd-libopencl1 and your GPU's OpenCL driver)");
        return 0;
    }
    snprintf(reason, reason_size, "no device for OpenCL 1.2 (install your GPU's OpenCL driver)");
    cl_platform_id platforms[16];
    cl_device_id ids[64];
    cl_uint platform_count = 0, count;
    size_t found = 0;
    cl.clGetPlatformIDs(COUNT_OF(platforms), platforms, &platform_count);
    for (size_t p = 0; p < smaller(platform_count, COUNT_OF(platforms)); p++) {
        if (cl.clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU, COUNT_OF(ids), ids, &count))
            continue;
        for (size_t i = 0; i < smaller(count, COUNT_OF(ids)) && found < most; i++)
            found += describe(ids[i], &adapters[found]);
    }
    return found;
}

// Core OpenCL has no such query, so other processes' memory is usually not counted. An integrated GPU can have no
// more than the system has left, unless it is AMD's and has memory set aside.
u64 opencl_free_memory(Adapter *adapter) {
    OpenclDevice *device = adapter->state;
    size_t kib[2];
    if (device->reports_free_memory && !cl.clGetDeviceInfo(device->id, AMD_FREE_KIB, sizeof kib, kib, nullptr))
        return KIB(kib[0]);
    const u64 unused = adapter->memory - smaller(device->allocated, adapter->memory);
    return adapter->is_integrated && !adapter->is_cpu ? smaller(unused, os_available_memory()) : unused;
}
