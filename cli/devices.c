#include <stdio.h>
#include <string.h>

#include "base/settings.h"
#include "commands.h"
#include "runtime/bandwidth.h"

static void print_device(Device *device) {
    const Adapter *a = &device->adapter;
    printf("%s: %s\n", device->name, a->name);
    printf("  driver: %s %s\n", a->driver->name, a->driver_version);
    if (*a->pci_address) printf("  PCI address: %s\n", a->pci_address);
    printf("  memory: %.0f MiB, %.0f MiB free\n", (double)a->memory / MIB(1),
           (double)heap_free_memory(&device->heap) / MIB(1));
    printf("  compute units: %u\n", a->units);
    printf("  work-group size: up to %u, with %.0f KiB of local memory\n", a->max_threads,
           (double)a->group_shared_bytes / KIB(1));
    printf("  sub-group size: %s\n", a->subgroups ? "32" : "none used");
    printf("  tier: %s\n", device_tier(device));
    printf("  weights repacked: %s\n", enabled(FEATURE_REPACK) ? "yes" : "no");
}

int command_devices(int count, char **arguments) {
    for (int i = 0; i < count; i++)
        if (strcmp(arguments[i], "--bandwidth") != 0)
            return usage(!strcmp(arguments[i], "--help") ? NULL : "unknown option ", arguments[i]);
    for (size_t i = 0; i < device_count(); i++) {
        print_device(device_at(i));
        if (!count) continue;
        const double bandwidth = measure_read_bandwidth(device_at(i));
        if (bandwidth == 0) return 1;
        printf("  read bandwidth: %.0f GB/s\n", bandwidth / 1e9);
    }
    return !device_count();
}
