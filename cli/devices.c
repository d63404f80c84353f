#include "devices.h"

#include "base/settings.h"
#include "commands.h"
#include "json.h"
#include "runtime/arithmetic.h"
#include "runtime/bandwidth.h"

enum { BANDWIDTH, ARITHMETIC, JSON };

static u32 subgroup_size(const Adapter *a) { return a->subgroup_width ? a->subgroup_width : 32 * a->subgroups; }

void print_device(Device *device) {
    const Adapter *a = &device->adapter;
    printf("%s: %s\n", device->name, a->name);
    printf("  driver: %s %s\n", a->driver->name, a->driver_version);
    if (*a->pci_address) printf("  PCI address: %s\n", a->pci_address);
    printf("  memory: %.0f MiB, %.0f MiB free\n", (double)a->memory / MIB(1),
           (double)heap_free_memory(&device->heap) / MIB(1));
    printf("  compute units: %u\n", a->units);
    printf("  work-group size: up to %u, with %.0f KiB of local memory\n", a->max_threads,
           (double)a->group_shared_bytes / KIB(1));
    if (subgroup_size(a)) printf("  sub-group size: %u\n", subgroup_size(a));
    printf("  tier: %s\n", device_tier(device));
    printf("  weights repacked: %s\n", enabled(FEATURE_REPACK) ? "yes" : "no");
}

json_t *device_as_json(Device *device, double bandwidth, double arithmetic) {
    const Adapter *a = &device->adapter;
    return json_pack("{ss ss ss ss ss? sI sI si si si si ss sb so* so*}", "device", device->name, "name", a->name,
                     "driver", a->driver->name, "driver_version", a->driver_version, "pci_address",
                     *a->pci_address ? a->pci_address : nullptr, "memory_bytes", (json_int_t)a->memory, "free_bytes",
                     (json_int_t)heap_free_memory(&device->heap), "compute_units", (int)a->units, "max_group_size",
                     (int)a->max_threads, "local_memory_bytes", (int)a->group_shared_bytes, "subgroup_size",
                     (int)subgroup_size(a), "tier", device_tier(device), "repacks_weights", enabled(FEATURE_REPACK),
                     "read_bytes_per_s", bandwidth ? json_integer((json_int_t)bandwidth) : nullptr, "flops_per_s",
                     arithmetic ? json_integer((json_int_t)arithmetic) : nullptr);
}

static bool report_uploads(Device *device, json_t *entry) {
    const double link = measure_upload_rate(device, true), upload = measure_upload_rate(device, false);
    if (!link || !upload) return false;
    if (entry)
        return !json_object_update_new(entry, json_pack("{sI sI}", "link_bytes_per_s", (json_int_t)link,
                                                        "upload_bytes_per_s", (json_int_t)upload));
    printf("  uploads: %.1f GB/s from pinned memory, %.1f GB/s from other memory\n", link / 1e9, upload / 1e9);
    return true;
}

static int list_devices(const Arguments *arguments) {
    const char *const *wants = arguments->options;
    json_t *list = wants[JSON] ? json_array() : nullptr;
    bool ok = device_count();
    for (size_t i = 0; i < device_count(); i++) {
        if (!list) print_device(device_at(i));
        const double bandwidth = wants[BANDWIDTH] ? measure_read_bandwidth(device_at(i)) : 0;
        const double arithmetic = wants[ARITHMETIC] ? measure_arithmetic_rate(device_at(i)) : 0;
        ok &= (!wants[BANDWIDTH] || bandwidth) && (!wants[ARITHMETIC] || arithmetic);
        if (list) ok &= !json_array_append_new(list, device_as_json(device_at(i), bandwidth, arithmetic));
        if (!list && bandwidth) printf("  read bandwidth: %.0f GB/s\n", bandwidth / 1e9);
        if (bandwidth) ok &= report_uploads(device_at(i), list ? json_array_get(list, i) : nullptr);
        if (!list && arithmetic) printf("  arithmetic rate: %.3g TFLOP/s\n", arithmetic / 1e12);
    }
    return (list && !print_json(list)) || !ok;
}

const Command DEVICES_COMMAND = {
    .name = "devices",
    .summary = "List the devices that Kiln would use",
    .details = "GGML_KILN_DEVICES chooses them. If there is none, it says why and exits with 1.",
    .options = {[BANDWIDTH] = {"bandwidth", nullptr, "Also measure how fast each reads its memory, and takes uploads"},
                [ARITHMETIC] = {"arithmetic", nullptr, "Also measure how fast each multiplies large matrices"},
                [JSON] = {"json", nullptr, "Print a JSON array"}},
    .run = list_devices,
};
