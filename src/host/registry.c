// The plug-in's entry points.
#include <string.h>

#include "base/log.h"
#include "ggml-kiln.h"
#include "host/objects.h"
#include "trace/trace.h"

#define EXPORT __attribute__((visibility("default")))

static Table registry;
static HostDevice devices[MAX_DEVICES];

static const char *registry_name(void) { return "Kiln"; }
static void *registry_function(void) { return NULL; }

static HostDevice *registry_device(Table *self, size_t index) {
    (void)self;
    return index < device_count() ? &devices[index] : NULL;
}

static bool start(const void *caller) {
    if (!host_bind(caller)) return false;
    memcpy(&registry, &host.api_version, sizeof host.api_version);
    SET_SLOT(registry, REGISTRY_NAME, registry_name);
    SET_SLOT(registry, REGISTRY_DEVICE_COUNT, device_count);
    SET_SLOT(registry, REGISTRY_DEVICE, registry_device);
    SET_SLOT(registry, REGISTRY_FUNCTION, registry_function);
    for (size_t i = 0; i < device_count(); i++) {
        const Device *device = device_at(i);
        init_device(&devices[i], device_at(i), &registry);
        log_line(LOG_NOTICE, "%s is %s, through %s (%s tier)", device->name, device->adapter.name,
                 device->adapter.driver->name, device_tier(device));
    }
    trace_is_on();
    return true;
}

// Hosts load a plug-in again and again. With no device the registry is empty, and the host carries on.
static Table *find_registry(const void *caller) {
    static Mutex mutex = MUTEX_INITIALIZER;
    static bool tried, started;
    os_lock(&mutex);
    if (!tried) started = start(caller);
    tried = true;
    if (started && device_count()) take_over(&registry);
    os_unlock(&mutex);
    return started ? &registry : NULL;
}

EXPORT struct ggml_backend_reg *ggml_backend_kiln_reg(void) {
    return (void *)find_registry(__builtin_return_address(0));
}

// Older hosts would list a backend that is loaded twice twice, so it leaves the list before it is added again.
EXPORT void *ggml_backend_init(void) {
    Table *found = find_registry(__builtin_return_address(0));
    for (size_t i = 0; found && host.has_registry && i < host.registry.backend_reg_count(); i++)
        if (host.registry.backend_reg_get(i) == found) host.registry.backend_unload(found);
    return found;
}
