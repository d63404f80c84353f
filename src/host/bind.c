#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "host/abi.h"

#define NEWEST_KNOWN_API 3
#define NEWEST_TESTED_MINOR 20 // of ggml 0.x

#define NAME(result, name, ...) "ggml_" #name "\0"

Host host;

static void log_to_host(LogLevel level, const char *line) {
    host.ggml.log_internal(level == LOG_ERROR     ? HOST_LOG_ERROR
                           : level == LOG_WARNING ? HOST_LOG_WARNING
                                                  : HOST_LOG_INFO,
                           "kiln: %s\n", line);
}

// Under a language binding ggml is outside the global scope, so the caller's library comes first.
static void *find_ggml(const void *caller) {
    void *candidates[] = {os_library_holding(caller), os_loaded_library(NULL), os_loaded_library("libggml-base.so.1"),
                          os_loaded_library("libggml-base.so.0")};
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (candidates[i] && os_symbol(candidates[i], "ggml_backend_buffer_init")) return candidates[i];
    return NULL;
}

// The host accepts only its own number.
static i32 find_api_version(void *library) {
    if (host.has_registry && host.registry.backend_reg_count()) return *(i32 *)host.registry.backend_reg_get(0);
    return os_symbol(library, "ggml_backend_buft_alloc_buffer_n") ? 3 : 2;
}

static bool is_newer_than_tested(const char *version) {
    char tested[16];
    snprintf(tested, sizeof tested, "0.%d.999", NEWEST_TESTED_MINOR);
    return strverscmp(version, tested) > 0;
}

bool host_bind(const void *caller) {
    void *library = find_ggml(caller);
    if (!library)
        return log_error(
            "this program exports no ggml, so Kiln cannot run in it; use a build with ggml as a shared library");
    const char *missing = os_symbols(library, HOST_FUNCTIONS(NAME), &host.ggml);
    if (missing)
        return log_error("this program's ggml lacks %s; Kiln needs ggml 0.9.5 or later, so update the program",
                         missing);
    log_set_sink(log_to_host);
    host.has_registry = !os_symbols(library, REGISTRY_FUNCTIONS(NAME), &host.registry);
    host.api_version = find_api_version(library);

    const char *version = host.ggml.version();
    const char *fault =
        host.api_version < 2 || host.api_version > NEWEST_KNOWN_API ? "its backend API version" : host_measure(library);
    if (fault)
        return log_error("cannot verify ggml %s, because %s is not as expected; update Kiln, or use an older host",
                         version, fault);
    if (is_newer_than_tested(version))
        log_line(LOG_WARNING,
                 "ggml %s is newer than any that Kiln was tested with. Its tables check out, and what Kiln does not "
                 "know stays on the CPU",
                 version);
    return true;
}

i32 host_use_count(const HostGraph *graph, const HostTensor *tensor) {
    if (!graph->use_counts || !graph->table_size) return -1;
    size_t i = ((uintptr_t)tensor >> 4) % graph->table_size;
    for (size_t tries = 0; tries < graph->table_size && graph->table_used[i / 32] >> i % 32 & 1;
         tries++, i = i + 1 == graph->table_size ? 0 : i + 1)
        if (graph->table_keys[i] == tensor) return graph->use_counts[i];
    return -1;
}
