#include <string.h>

#include "base/log.h"
#include "host/abi.h"

#define NEWEST_KNOWN_API 3
#define NEWEST_TESTED "1.0.999"

#define NAME(result, name, ...) "ggml_" #name "\0"

Host host;

static void log_to_host(LogLevel level, const char *line) {
    host.ggml.log_internal(level == LOG_ERROR     ? HOST_LOG_ERROR
                           : level == LOG_WARNING ? HOST_LOG_WARNING
                                                  : HOST_LOG_INFO,
                           "kiln: %s\n", line);
}

// Into consecutive pointers. Returns the first name that is missing, or nullptr.
static const char *find_all(Symbols symbols, const char *names, void *functions) {
    for (char *slot = functions; *names; names += strlen(names) + 1, slot += sizeof(void *)) {
        void *function = symbols.find(symbols.library, names);
        if (!function) return names;
        memcpy(slot, &function, sizeof function);
    }
    return nullptr;
}

// The host accepts only its own number.
static i32 find_api_version(Symbols symbols) {
    if (host.has_registry && host.registry.backend_reg_count()) return *(i32 *)host.registry.backend_reg_get(0);
    return symbols.find(symbols.library, API_3_FUNCTION) ? 3 : 2;
}

bool host_bind(Symbols symbols) {
    const char *missing = find_all(symbols, HOST_FUNCTIONS(NAME), &host.ggml);
    if (missing)
        return log_error("this program's ggml lacks %s; Kiln needs ggml 0.9.5 or later, so update the program",
                         missing);
    log_set_sink(log_to_host);
    host.has_registry = !find_all(symbols, REGISTRY_FUNCTIONS(NAME), &host.registry);
    host.api_version = find_api_version(symbols);

    const char *version = host.ggml.version() ? host.ggml.version() : "0 (unnumbered)";
    const char *fault =
        host.api_version < 2 || host.api_version > NEWEST_KNOWN_API ? "its backend API version" : host_measure(symbols);
    if (fault)
        return log_error("cannot verify ggml %s, because %s is not as expected; update Kiln, or use an older host",
                         version, fault);
    if (strverscmp(version, NEWEST_TESTED) > 0)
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
