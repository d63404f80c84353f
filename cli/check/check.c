// The report is collected as JSON, and printed as that or as text.
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <sys/utsname.h>

#include "base/settings.h"
#include "check/cases.h"
#include "check/decode.h"
#include "check/reference.h"
#include "check/speed.h"
#include "commands.h"
#include "devices.h"
#include "ops/ops.h"
#include "progress.h"
#include "runtime/bandwidth.h"

enum { ONLY, JSON };

#define PROMPT_COLUMNS 512

// The worst result's squared error, as a share of its squared values. Infinite if any byte outside the results changed.
static double compare(const Sheet *expected, Sheet *actual) {
    double worst = 0;
    for (const Node *node = expected->nodes.items; node < expected->nodes.items + expected->nodes.count; node++) {
        const View flat = reshaped(&node->result, (u64[]){view_elements(&node->result), 1, 1, 1});
        double squares = 0, errors = 0;
        for (u64 i = 0; i < flat.extent[0]; i++) {
            const double value = value_at(expected, &flat, i, 0, 0, 0);
            squares += value * value, errors += pow(value_at(actual, &flat, i, 0, 0, 0) - value, 2);
        }
        if (node->kept) worst = fmax(worst, isnan(errors) ? INFINITY : errors / squares);
        memcpy(actual->host + flat.offset, expected->host + flat.offset, view_range(&flat).end - flat.offset);
    }
    return memcmp(actual->host, expected->host, expected->used) ? INFINITY : worst;
}

// NaN if the device failed. Strikes the families that it uses from the list of ops.
static double error_of(Device *device, const Case *c, bool unchecked[OP_COUNT]) {
    Sheet s;
    double error = NAN;
    if (sheet_open(&s, device, CASE_BYTES)) {
        c->build(&s, c->format);
        Sheet actual = {.host = allocate_zeroed(s.used, 1)};
        bool ok = actual.host;
        for (u32 run = 0; ok && run < c->runs; run++) ok = sheet_upload(&s) && sheet_compute(&s, 1);
        if (ok && buffer_read(s.buffer, nullptr, 0, actual.host, s.used)) {
            compute_reference(&s);
            error = compare(&s, &actual);
        }
        free(actual.host);
    }
    for (size_t n = 0; n < s.nodes.count; n++)
        for (Op op = 0; op < OP_COUNT; op++) unchecked[op] &= family_of(op) != family_of(s.nodes.items[n].op);
    sheet_close(&s);
    return error;
}

static bool is_chosen(const char *name, const char *patterns) {
    char pattern[64];
    while (patterns && next_list_item(&patterns, pattern, sizeof pattern))
        if (!fnmatch(pattern, name, FNM_CASEFOLD | FNM_LEADING_DIR)) return true;
    return !patterns;
}

static size_t count_chosen(const char *patterns) {
    Case c;
    size_t count = is_chosen("speed", patterns);
    for (size_t i = 0; case_at(i, &c); i++) count += is_chosen(c.name, patterns);
    return count;
}

static json_t *run_case(Device *device, const Case *c, bool unchecked[OP_COUNT]) {
    const u32 fallbacks = device->heap.fallbacks;
    const double error = error_of(device, c, unchecked);
    const char *verdict = isnan(error)                          ? "failed"
                          : error > c->most_error               ? "wrong"
                          : device->heap.fallbacks != fallbacks ? "replaced"
                                                                : "passed";
    return json_pack("{ss ss so? sf}", "name", c->name, "verdict", verdict, "error", json_real(error), "most_error",
                     c->most_error);
}

static double product_rate(Device *device, u64 columns) {
    Sheet s;
    const double rate = open_speed_sheet(&s, device, columns) ? measure_products(&s) : 0;
    sheet_close(&s);
    return rate;
}

// nullptr on failure.
static json_t *measure(Device *device) {
    const double read = measure_read_bandwidth(device), token = product_rate(device, 1),
                 prompt = product_rate(device, device->adapter.is_cpu ? 32 : PROMPT_COLUMNS);
    if (!read || !token || !prompt) return nullptr;
    return json_pack("{sf sf sf}", "read_bytes_per_s", read, "token_bytes_per_s", token * SPEED_BYTES_PER_WEIGHT,
                     "prompt_flops", 2 * prompt);
}

static const char *text_of(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}
static double number_of(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}
static bool has_passed(const json_t *c) { return c && !strcmp(text_of(c, "verdict"), "passed"); }

static json_t *check_device(Device *device, const char *patterns) {
    const char *first_tier = device_tier(device);
    const Crowd crowd = device->adapter.crowd;
    const size_t total = count_chosen(patterns);
    json_t *cases = json_array(), *skipped = json_array(), *speed = nullptr;
    bool unchecked[OP_COUNT], ok = true;
    for (Op op = 0; op < OP_COUNT; op++) unchecked[op] = family_of(op);
    Case c;
    for (size_t i = 0; case_at(i, &c); i++) {
        if (!is_chosen(c.name, patterns)) continue;
        show_progress(json_array_size(cases), total, c.name);
        json_t *result = run_case(device, &c, unchecked);
        ok &= has_passed(result);
        json_array_append_new(cases, result);
    }
    if (is_chosen("speed", patterns)) {
        show_progress(total - 1, total, "speed");
        ok &= (speed = measure(device)) != nullptr;
    }
    clear_progress();
    for (Op op = 0; op < OP_COUNT; op++)
        if (unchecked[op]) json_array_append_new(skipped, json_string(op_name(op)));
    return json_pack("{so s[ii] ss ss sb so so so?}", "device", device_as_json(device, 0, 0), "launch_shape",
                     (int)crowd.groups, (int)crowd.warps, "first_tier", first_tier, "last_tier", device_tier(device),
                     "passed", ok && !device->heap.fallbacks, "cases", cases, "ops_of_unchecked_families", skipped,
                     "speed", speed);
}

static void print_report(Device *device, const json_t *report) {
    const json_t *cases = json_object_get(report, "cases"), *speed = json_object_get(report, "speed");
    print_device(device);
    printf("  launch shape: %u x %u\n", device->adapter.crowd.groups, 32 * device->adapter.crowd.warps);
    size_t passed = 0;
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *c = json_array_get(cases, i);
        passed += has_passed(c);
        if (has_passed(c)) continue;
        printf("  %s: %s", text_of(c, "name"), text_of(c, "verdict"));
        if (number_of(c, "error") > number_of(c, "most_error"))
            printf(", with an error of %.1e against a limit of %.0e", number_of(c, "error"),
                   number_of(c, "most_error"));
        putchar('\n');
    }
    printf("  cases passed: %zu of %zu\n", passed, json_array_size(cases));
    if (device->heap.fallbacks)
        printf("  a faulty kernel was replaced: the device fell back from the %s tier to the %s tier\n",
               text_of(report, "first_tier"), text_of(report, "last_tier"));
    if (json_is_object(speed))
        printf("  read bandwidth: %.1f GB/s\n  Q4_K products, one token: %.1f GB/s of weights\n"
               "  Q4_K products, a prompt: %.2f TFLOP/s\n",
               number_of(speed, "read_bytes_per_s") / 1e9, number_of(speed, "token_bytes_per_s") / 1e9,
               number_of(speed, "prompt_flops") / 1e12);
}

extern const Command CHECK_COMMAND;

static int check(const Arguments *arguments) {
    const char *patterns = arguments->options[ONLY];
    if (!count_chosen(patterns))
        return usage_error(&CHECK_COMMAND, "no case matches '%s'; try op, attention, layer, format/Q4_K or speed",
                           patterns);
    struct utsname system;
    uname(&system);
    invent_level_tables();
    const bool as_text = !arguments->options[JSON];
    if (as_text) printf("kiln %s on %s %s, %s\n", KILN_VERSION, system.sysname, system.release, system.machine);
    json_t *reports = json_array();
    bool ok = device_count();
    for (size_t i = 0; i < device_count(); i++) {
        json_t *report = check_device(device_at(i), patterns);
        ok &= json_is_true(json_object_get(report, "passed"));
        if (as_text) print_report(device_at(i), report);
        json_array_append_new(reports, report);
    }
    if (!as_text)
        return !print_json(json_pack("{ss ss ss sb so}", "version", KILN_VERSION, "kernel", system.release, "machine",
                                     system.machine, "passed", ok, "devices", reports)) ||
               !ok;
    json_decref(reports);
    puts(ok               ? "Passed."
         : device_count() ? "FAILED. Please report this, with all of the output."
                          : "FAILED: no device.");
    return !ok;
}

const Command CHECK_COMMAND = {
    .name = "check",
    .summary = "Test the devices against a reference, and measure them",
    .details = "It computes an op of each family, attention, fused layers and each format's products, and compares\n"
               "them with plain C. It needs no host and no model. The output suits a bug report. It exits with 1 if\n"
               "a result is wrong, or if a faulty kernel had to be replaced by a slower one.",
    .options = {[ONLY] = {"only", "LIST", "Run these cases, as in op,attention,layer,format/Q4_K,format/IQ*,speed"},
                [JSON] = {"json", nullptr, "Print a JSON object with every case"}},
    .run = check,
};
