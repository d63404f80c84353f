// Whoever loads Kiln wants it used, but hosts prefer the backend that registered a card first.
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "host/objects.h"

static bool kiln_serves(const HostDeviceProperties *card) {
    for (size_t i = 0; i < device_count(); i++) {
        const Adapter *adapter = &device_at(i)->adapter;
        if (card->id && *adapter->pci_address ? !strcmp(card->id, adapter->pci_address)
                                              : !strcmp(card->description, adapter->name))
            return true;
    }
    return false;
}

static bool list_has(const char *list, const char *name) {
    char item[64];
    while (list && next_list_item(&list, item, sizeof item))
        if (!strcasecmp(item, name)) return true;
    return false;
}

// In an argument of any option, or in llama.cpp's variable.
static bool user_named(const char *device_name) {
    size_t size = 0;
    char *arguments = os_command_line(&size);
    bool named = list_has(getenv("LLAMA_ARG_DEVICE"), device_name);
    for (size_t i = 0; arguments && i < size; i++)
        if (arguments[i] == '/' || arguments[i] == '=') arguments[i] = ',';
    for (size_t i = 0; arguments && i < size; i += strlen(arguments + i) + 1)
        named |= list_has(arguments + i, device_name);
    free(arguments);
    return named;
}

// True if the backend is gone from the host's list.
static bool consider(void *registry) {
    size_t served = 0, unserved_cards = 0;
    for (size_t i = 0; i < host.ggml.backend_reg_dev_count(registry); i++) {
        RoomyProperties properties;
        const HostDeviceProperties *card = &properties.known;
        void *device = host.ggml.backend_reg_dev_get(registry, i);
        const i32 type = host.ggml.backend_dev_type(device);
        if (type != HOST_DEVICE_GPU && type != HOST_DEVICE_INTEGRATED_GPU) continue;
        host.ggml.backend_dev_get_props(device, &properties.known);
        if (user_named(card->name)) return false;
        if (kiln_serves(card)) served++;
        else unserved_cards += type == HOST_DEVICE_GPU;
    }
    if (!served) return false;

    const char *name = host.ggml.backend_reg_name(registry);
    if (unserved_cards || !enabled(FEATURE_TAKEOVER)) {
        log_line(LOG_WARNING, "the %s backend stays, and the host will prefer it; pass -dev KILN0 to use Kiln", name);
        return false;
    }
    log_line(LOG_NOTICE, "taking over from the %s backend", name);
    // Unloading closes a loaded library. Pinned, it keeps working for whoever already uses it.
    os_library_holding(((Table *)registry)->words[host.slots[REGISTRY_NAME]]);
    host.registry.backend_unload(registry);
    return true;
}

void take_over(void *own_registry) {
    for (size_t i = 0; host.has_registry && i < host.registry.backend_reg_count();) {
        void *registry = host.registry.backend_reg_get(i);
        if (registry == own_registry || !consider(registry)) i++;
    }
}
