#include "base/log.h"
#include "check/speed.h"
#include "commands.h"
#include "json.h"
#include "progress.h"
#include "runtime/tuning.h"

enum { RESET, JSON };

#define LEAST_GAIN 1.03 // less may be noise

static const u32 GROUPS[] = {1, 2, 4, 8, 16}, WARPS[] = {MOST_CROWD_WARPS, 4, 2};

typedef struct {
    Crowd crowd;
    double bytes_per_s; // 0 on failure
} Timing;

static Timing time_crowd(Device *device, Sheet *s, Crowd crowd) {
    device->adapter.crowd = crowd, device->heap.epoch++;
    return (Timing){crowd, measure_products(s) * SPEED_BYTES_PER_WEIGHT};
}

// The default is timed again last, since a device that was idle starts slowly.
static bool find_best(Device *device, Timing *usual, Timing *best) {
    const size_t count = COUNT_OF(GROUPS) * COUNT_OF(WARPS);
    Sheet s;
    bool ok = open_speed_sheet(&s, device, 1);
    for (size_t i = 0; ok && i < count; i++) {
        show_progress(i, count, device->name);
        const Timing t = time_crowd(device, &s, (Crowd){GROUPS[i % COUNT_OF(GROUPS)], WARPS[i / COUNT_OF(GROUPS)]});
        if (t.bytes_per_s > best->bytes_per_s) *best = t;
        ok = t.bytes_per_s > 0;
    }
    if (ok) *usual = time_crowd(device, &s, usual->crowd);
    if (best->bytes_per_s < LEAST_GAIN * usual->bytes_per_s) *best = *usual;
    clear_progress();
    sheet_close(&s);
    return usual->bytes_per_s > 0;
}

static bool tune_device(Device *device, bool resets, json_t *list) {
    Timing usual = {.crowd = default_crowd(&device->adapter)}, best = usual;
    const bool timed = !resets && !device->adapter.bulk_copy;
    if (timed && !find_best(device, &usual, &best)) return false;
    if (!save_crowd(&device->adapter, best.crowd))
        return log_error("the result for %s was not saved; set GGML_KILN_CACHE to a writable folder", device->name);
    if (list)
        return !json_array_append_new(
            list, json_pack("{ss ss sb si si sf sf}", "device", device->name, "name", device->adapter.name, "timed",
                            timed, "groups_per_unit", (int)best.crowd.groups, "warps", (int)best.crowd.warps,
                            "bytes_per_s", best.bytes_per_s, "default_bytes_per_s", usual.bytes_per_s));
    printf("%s: %s\n", device->name, device->adapter.name);
    if (!timed) puts(resets ? "  back to the default shape" : "  nothing to tune: its kernels have fixed shapes");
    else
        printf("  %u work-groups on each unit, of up to %u threads: %.1f GB/s of weights, against %.1f by default\n",
               best.crowd.groups, 32 * best.crowd.warps, best.bytes_per_s / 1e9, usual.bytes_per_s / 1e9);
    return true;
}

static int tune(const Arguments *arguments) {
    json_t *list = arguments->options[JSON] ? json_array() : nullptr;
    bool ok = device_count();
    for (size_t i = 0; i < device_count(); i++) ok &= tune_device(device_at(i), arguments->options[RESET], list);
    return (list && !print_json(list)) || !ok;
}

const Command TUNE_COMMAND = {
    .name = "tune",
    .summary = "Find the fastest launch shape for generating tokens",
    .details = "It times one-token products in fifteen shapes, and saves the winner in the kernel cache for this\n"
               "device and driver. Run it on an idle device. Another shape adds in another order, so the last bits\n"
               "of results may change.",
    .options = {[RESET] = {"reset", nullptr, "Go back to the default shape"},
                [JSON] = {"json", nullptr, "Print a JSON array"}},
    .run = tune,
};
