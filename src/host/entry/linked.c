// The entry point of libggml-kiln.a. A program that links ggml in need not export it, so the linker finds its
// functions.
#include <string.h>

#include "ggml-kiln.h"
#include "host/abi.h"

// A weak reference would not draw a function out of ggml's archive, so only those that may be missing are weak.
#define REQUIRED_SLOT(slot, function) ROW(function, )
#define OPTIONAL_SLOT(slot, function) ROW(function, [[gnu::weak]])
#define REQUIRED_CALL(result, name, ...) REQUIRED_SLOT(, ggml_##name)
#define OPTIONAL_CALL(result, name, ...) OPTIONAL_SLOT(, ggml_##name)
#define ALL_FUNCTIONS                                                                                                  \
    HOST_SLOTS(REQUIRED_SLOT)                                                                                          \
    HOST_FUNCTIONS(REQUIRED_CALL)                                                                                      \
    NEWER_HOST_SLOTS(OPTIONAL_SLOT) REGISTRY_FUNCTIONS(OPTIONAL_CALL) OPTIONAL_SLOT(, ggml_backend_buft_alloc_buffer_n)

#define ROW(function, attribute) attribute void function();
ALL_FUNCTIONS
#undef ROW

static void *find_linked(void *, const char *name) {
#define ROW(function, attribute) {#function, (void *)(function)},
    static const struct {
        const char *name;
        void *address;
    } FUNCTIONS[] = {ALL_FUNCTIONS};
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++)
        if (!strcmp(name, FUNCTIONS[i].name)) return FUNCTIONS[i].address;
    return nullptr;
}

[[gnu::visibility("default")]] struct ggml_backend_reg *ggml_backend_kiln_reg() {
    return (void *)host_registry((Symbols){find_linked, nullptr});
}
