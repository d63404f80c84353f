// The entry points of libggml-kiln.so, which finds ggml at run time.
#include <stdatomic.h>

#include "base/log.h"
#include "base/os.h"
#include "ggml-kiln.h"
#include "host/abi.h"

#define EXPORT [[gnu::visibility("default")]]
#define LANDMARK "ggml_backend_buffer_init"

// Under a language binding ggml is outside the global scope, so the caller's library comes first.
static void *find_ggml(const void *caller) {
    void *candidates[] = {os_library_holding(caller), os_loaded_library(nullptr),
                          os_loaded_library("libggml-base.so.1"), os_loaded_library("libggml-base.so.0")};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (candidates[i] && os_symbol(candidates[i], LANDMARK)) return candidates[i];
    return nullptr;
}

static Table *find_registry(const void *caller) {
    static void *_Atomic first;
    void *library = find_ggml(caller), *earlier = nullptr;
    void *landmark = library ? os_symbol(library, LANDMARK) : nullptr;
    if (!library)
        log_error("this program exports no ggml; use a build with ggml as a shared library, or link libggml-kiln.a in");
    else if (!atomic_compare_exchange_strong(&first, &earlier, landmark) && earlier != landmark)
        log_error("this process has a second ggml; give that a copy of libggml-kiln.so under another path");
    else return host_registry((Symbols){os_symbol, library});
    return nullptr;
}

EXPORT struct ggml_backend_reg *ggml_backend_kiln_reg() { return (void *)find_registry(__builtin_return_address(0)); }

// Older hosts would list a backend that is loaded twice twice, so it leaves the list before it is added again.
EXPORT void *ggml_backend_init() {
    Table *found = find_registry(__builtin_return_address(0));
    for (size_t i = 0; found && host.has_registry && i < host.registry.backend_reg_count(); i++)
        if (host.registry.backend_reg_get(i) == found) host.registry.backend_unload(found);
    return found;
}
