#include "runtime/devices.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "driver/tier.h"
#include "runtime/tuning.h"
#include "trace/trace.h"

// Fastest first.
static const Driver *const DRIVERS[] = {&CUDA_DRIVER, &OPENCL_DRIVER};

typedef struct {
    bool searched;
    size_t count;
    Adapter adapters[MAX_DEVICES];
    char reason[256];
} Found;

static Found found[COUNT_OF(DRIVERS)];
static Device devices[MAX_DEVICES];
static size_t count;

static Found *found_by(size_t driver) {
    Found *f = &found[driver];
    if (!f->searched) f->count = DRIVERS[driver]->discover(f->adapters, MAX_DEVICES, f->reason, sizeof f->reason);
    f->searched = true;
    return f;
}

// The tests have run on CPUs and on Hopper.
static void apply_settings(Adapter *a) {
    const bool *tests = settings()->tests;
    const u32 width = tests[TEST_WIDTH_8] ? 8 : tests[TEST_WIDTH_16] ? 16 : tests[TEST_WIDTH_64] ? 64 : 0;
    if (width && a->is_cpu && a->subgroup_width) a->subgroup_width = width, a->subgroups = width >= 32;
    a->matrix |= tests[TEST_MATRIX] && a->subgroups;
    limit_tier(a, !enabled(FEATURE_SUBGROUPS) ? TIER_BASELINE : !enabled(FEATURE_MATRIX) ? TIER_SUBGROUP : TIER_HOPPER);
    a->on_trial = tests[TEST_TRIAL] || !(a->is_cpu || a->ptx == 90 || tests[TEST_NO_TRIAL]);
}

static void add_device(const Adapter *adapter) {
    for (size_t i = 0; i < count; i++)
        if (devices[i].adapter.state == adapter->state) return;
    if (count == MAX_DEVICES) return;
    Device *device = &devices[count];
    snprintf(device->name, sizeof device->name, "KILN%u", (unsigned)count++);
    device->adapter = *adapter;
    device->adapter.label = device->name;
    apply_settings(&device->adapter);
    device->adapter.crowd = tuned_crowd(&device->adapter);
    heap_init(&device->heap, &device->adapter);
}

// Without an address, only the name can show that another driver has the card.
static bool card_is_taken(const Adapter *adapter) {
    for (size_t i = 0; i < count; i++) {
        const Adapter *other = &devices[i].adapter;
        if (*adapter->pci_address && *other->pci_address
                ? !strcmp(adapter->pci_address, other->pci_address)
                : adapter->driver != other->driver && !strcmp(adapter->name, other->name))
            return true;
    }
    return false;
}

static void add_gpus(bool integrated) {
    for (size_t d = 0; d < COUNT_OF(DRIVERS); d++)
        for (const Adapter *a = found_by(d)->adapters; a < found[d].adapters + found[d].count; a++) {
            if (a->is_cpu || a->is_integrated != integrated || card_is_taken(a)) continue;
            if (a->ptx && a->driver != &CUDA_DRIVER)
                log_line(LOG_WARNING, "%s runs through OpenCL, which is slower. CUDA has %s", a->name, found[0].reason);
            add_device(a);
        }
}

static void select_default() {
    add_gpus(false);
    add_gpus(true);
    if (count) return;
    log_error("no GPU found. CUDA: %s. OpenCL: %s", found[0].reason,
              found[1].count ? "only a CPU device (set GGML_KILN_DEVICES=opencl:cpu to use it)" : found[1].reason);
}

// An item is DRIVER, which means its GPUs, or DRIVER:gpu, DRIVER:cpu or DRIVER:INDEX.
static bool select_item(const char *item) {
    const size_t name_length = strcspn(item, ":");
    const char *which = item[name_length] ? item + name_length + 1 : "gpu";
    const bool by_index = *which && !which[strspn(which, "0123456789")], cpus = !strcmp(which, "cpu");
    size_t d = 0;
    while (d < COUNT_OF(DRIVERS) &&
           (strlen(DRIVERS[d]->name) != name_length || strncmp(DRIVERS[d]->name, item, name_length) != 0))
        d++;
    if (d == COUNT_OF(DRIVERS) || !(by_index || cpus || !strcmp(which, "gpu")))
        return log_error("GGML_KILN_DEVICES has the unknown value '%s'; use cuda or opencl, each alone or followed by "
                         ":gpu, :cpu or :INDEX",
                         item);

    const Found *f = found_by(d);
    bool matched = false;
    for (size_t i = 0; i < f->count; i++) {
        if (by_index ? strtoull(which, nullptr, 10) != i : f->adapters[i].is_cpu != cpus) continue;
        add_device(&f->adapters[i]);
        matched = true;
    }
    if (!f->count) return log_error("GGML_KILN_DEVICES asks for '%s', but found %s", item, f->reason);
    return matched ||
           log_error(
               "GGML_KILN_DEVICES asks for '%s', but that driver has no such device; try %s:0 to %s:%zu, or unset it",
               item, DRIVERS[d]->name, DRIVERS[d]->name, f->count - 1);
}

static void select_devices() {
    const char *list = settings()->devices;
    char item[64];
    bool ok = true;
    while (ok && list && next_list_item(&list, item, sizeof item)) ok = select_item(item);
    if (!ok) count = 0;
    else if (!count) select_default();
    trace_start();
    for (const Device *d = devices; d < devices + count; d++)
        trace_call(&(TraceEvent){
            .kind = TRACE_DEVICE, .device = d->name, .ops = d->adapter.driver->name, .note = d->adapter.name});
}

size_t device_count() {
    static Once once = ONCE_INITIALIZER;
    os_once(&once, select_devices);
    return count;
}

Device *device_at(size_t index) { return &devices[index]; }

const char *device_tier(const Device *device) { return tier_name(tier_of(&device->adapter)); }
