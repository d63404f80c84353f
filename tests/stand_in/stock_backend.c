// A stock GPU backend for Kiln to take over from. It lists devices and does nothing else.
//   KILN_STAND_IN_STOCK  a letter for each device: "s" for the card that the stand-in CUDA driver has, "c" for another
//                        card, "i" for an integrated GPU
#include <ggml-backend.h>
#include <stdlib.h>
#include <string.h>

// As backend API 2 has them, as far as a listing needs.
typedef struct Device {
    void *name, *description, *memory, *type, *properties, *others[10], *registry;
    char letter, text[sizeof "STOCK0"];
} Device;

typedef struct Registry {
    int api_version;
    void *name, *device_count, *device, *function, *context;
} Registry;

static const char *device_name(Device *device) { return device->text; }

static enum ggml_backend_dev_type device_type(Device *device) {
    return device->letter == 'i' ? GGML_BACKEND_DEVICE_TYPE_IGPU : GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void device_properties(Device *device, struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){.name = device->text,
                                                  .description = "A stock device",
                                                  .type = device_type(device),
                                                  .device_id = device->letter == 's' ? "ffff:ff:1f.7" : "ffff:ff:00.0"};
}

static const char *letters() {
    const char *given = getenv("KILN_STAND_IN_STOCK");
    return given ? given : "s";
}

static const char *registry_name() { return "Stock"; }
static size_t device_count() { return strlen(letters()); }

static Device *device_at(Registry *registry, size_t index) {
    static Device devices[10];
    devices[index] = (Device){device_name, device_name, nullptr,          device_type, device_properties,
                              {0},         registry,    letters()[index], "STOCK0"};
    devices[index].text[strlen("STOCK")] = (char)('0' + index);
    return &devices[index];
}

void *ggml_backend_init() {
    static Registry registry = {2, registry_name, device_count, device_at, nullptr, nullptr};
    return &registry;
}
