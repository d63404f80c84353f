// The object through which a host finds Kiln's devices.
#include <string.h>

#include "base/log.h"
#include "host/objects.h"

static Table registry;
static HostDevice devices[MAX_DEVICES];

static const char *registry_name() { return "Kiln"; }
static void *split_type_of(int device, const float *shares) { return split_type(&devices[device], shares); }

static void *registry_function(Table *, const char *name) {
    return strcmp(name, "ggml_backend_split_buffer_type") ? nullptr : (void *)split_type_of;
}

static HostDevice *registry_device(Table *, size_t index) { return index < device_count() ? &devices[index] : nullptr; }

static bool start(Symbols symbols) {
    if (!host_bind(symbols)) return false;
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
    return true;
}

// Hosts load a plug-in again and again. With no device the registry is empty, and the host carries on.
Table *host_registry(Symbols symbols) {
    static Mutex mutex = MUTEX_INITIALIZER;
    static bool tried, started;
    os_lock(&mutex);
    if (!tried) started = start(symbols);
    tried = true;
    if (started && device_count()) take_over(&registry);
    os_unlock(&mutex);
    return started ? &registry : nullptr;
}
