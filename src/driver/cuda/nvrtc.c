#include "driver/cuda/nvrtc.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/os.h"

#define OLDEST_NVRTC 1204 // 12.4 brought __maxnreg__

#define NVRTC_FUNCTIONS(ROW)                                                                                           \
    ROW(nvrtcVersion, int *, int *)                                                                                    \
    ROW(nvrtcGetNumSupportedArchs, int *)                                                                              \
    ROW(nvrtcGetSupportedArchs, int *)                                                                                 \
    ROW(nvrtcCreateProgram, void **, const char *, const char *, int, const char **, const char **)                    \
    ROW(nvrtcCompileProgram, void *, int, const char **)                                                               \
    ROW(nvrtcGetProgramLogSize, void *, size_t *)                                                                      \
    ROW(nvrtcGetProgramLog, void *, char *)                                                                            \
    ROW(nvrtcGetCUBINSize, void *, size_t *)                                                                           \
    ROW(nvrtcGetCUBIN, void *, char *)                                                                                 \
    ROW(nvrtcDestroyProgram, void **)

#define POINTER(name, ...) int (*name)(__VA_ARGS__);
#define NAME(name, ...) #name "\0"
static struct {
    NVRTC_FUNCTIONS(POINTER)
} nvrtc;

bool nvrtc_compiles_for(u32 capability) {
    int count = 0;
    int *known = nvrtc.nvrtcGetNumSupportedArchs(&count) ? nullptr : allocate_zeroed((size_t)count, sizeof(int));
    bool found = false;
    if (known && !nvrtc.nvrtcGetSupportedArchs(known))
        for (int i = 0; i < count; i++) found |= (u32)known[i] == capability;
    free(known);
    return found;
}

// Returns its version, or 0.
static int load_release(int major) {
    char name[32];
    snprintf(name, sizeof name, "libnvrtc.so.%d", major);
    void *library = os_load_library(name);
    int minor;
    const bool usable = library && !os_symbols(library, NVRTC_FUNCTIONS(NAME), &nvrtc) &&
                        !nvrtc.nvrtcVersion(&major, &minor) && 100 * major + minor >= OLDEST_NVRTC;
    return usable ? 1000 * major + 10 * minor : 0;
}

// Each release adds cards and drops others.
int nvrtc_load(int driver_version, const u32 *capabilities, size_t count) {
    int best = 0;
    size_t most = 0;
    for (int major = driver_version / 1000; major >= 12 && most < count; major--) {
        size_t served = 0;
        if (!load_release(major)) continue;
        for (size_t i = 0; i < count; i++) served += nvrtc_compiles_for(capabilities[i]);
        if (served > most) most = served, best = major;
    }
    return best ? load_release(best) : 0;
}

static void log_failure(void *program, const char *name, const char *target) {
    size_t size = 0;
    nvrtc.nvrtcGetProgramLogSize(program, &size);
    char *log = allocate_zeroed(size + 1, 1);
    if (!log) return;
    nvrtc.nvrtcGetProgramLog(program, log);
    log_error(
        "NVRTC could not compile %s with %s; install a newer NVRTC, or set GGML_KILN_DEVICES=opencl:gpu. It said:\n%s",
        name, target, log);
    free(log);
}

bool nvrtc_compile(Adapter *adapter, const char *name, const char *source, Binary *binary) {
    char target[32];
    snprintf(target, sizeof target, "-arch=sm_%u%s", adapter->ptx, adapter->wgmma ? "a" : "");
    const char *options[] = {target, "--disable-warnings"};
    void *program;
    if (nvrtc.nvrtcCreateProgram(&program, source, name, 0, nullptr, nullptr))
        return log_error("NVRTC has no memory to compile %s; close other programs", name);
    const bool compiled = !nvrtc.nvrtcCompileProgram(program, COUNT_OF(options), options) &&
                          !nvrtc.nvrtcGetCUBINSize(program, &binary->size);
    if (!compiled) log_failure(program, name, target);
    binary->bytes = compiled ? allocate_zeroed(binary->size, 1) : nullptr;
    if (binary->bytes) nvrtc.nvrtcGetCUBIN(program, binary->bytes);
    nvrtc.nvrtcDestroyProgram(&program);
    return binary->bytes;
}
