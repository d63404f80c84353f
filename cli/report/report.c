#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "commands.h"
#include "report/page.h"
#include "runtime/arithmetic.h"
#include "runtime/bandwidth.h"

enum { HTML, BANDWIDTH, ARITHMETIC };

extern const Command REPORT_COMMAND;

static bool read_limit(const Arguments *arguments, int option, double unit, double *limit) {
    const char *text = arguments->options[option];
    char *end = nullptr;
    *limit = text ? strtod(text, &end) * unit : 0;
    if (!text || (!end[strspn(end, " ")] && *limit >= 1e6 && *limit < 1e21)) return true;
    const Option *o = &REPORT_COMMAND.options[option];
    usage_error(&REPORT_COMMAND, "--%s takes a plain number of %s above 0, not '%s'", o->name, o->value, text);
    return false;
}

static void ignore_line(LogLevel, const char *) {}

// Reading a trace needs no device, so having none is no error.
static Device *device_like(const DeviceUse *use) {
    const LogSink sink = log_set_sink(ignore_line);
    const size_t count = device_count();
    log_set_sink(sink);
    Device *found = nullptr;
    for (size_t i = count; i-- > 0;)
        if (!strcmp(device_at(i)->adapter.name, use->description)) found = device_at(i);
    return found;
}

// The traced program is left alone, so the limits are measured now.
static void find_limits(DeviceUse *use, double bandwidth, double arithmetic) {
    Device *device = bandwidth && arithmetic ? nullptr : device_like(use);
    use->bandwidth = bandwidth || !device ? bandwidth : measure_read_bandwidth(device);
    use->arithmetic = arithmetic || !device ? arithmetic : measure_arithmetic_rate(device);
    if (!use->bandwidth || !use->arithmetic)
        log_line(LOG_WARNING,
                 "cannot measure %s (%s) here, so shares of its limits are left out; select it with GGML_KILN_DEVICES, "
                 "or pass the figures that `kiln devices --bandwidth --arithmetic` prints on its machine",
                 use->name, use->description);
}

static bool save_page(const char *path, const char *trace, const Summary *summary, const ReportTable *tables) {
    FILE *out = fopen(path, "we");
    if (out) write_page(out, basename(trace), summary, tables);
    if (out && !(ferror(out) | fclose(out))) return true;
    return log_error("cannot write the page to '%s' (%s); choose a file in a writable folder", path, strerror(errno));
}

static bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static Summary *load(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) log_error("cannot read '%s' (%s); give the file that --trace wrote", path, strerror(errno));
    Summary *summary = file ? summarize(file, path) : nullptr;
    if (file) fclose(file);
    return summary;
}

static int report(const Arguments *arguments) {
    const char *path = *arguments->operands, *page = arguments->options[HTML];
    double bandwidth, arithmetic;
    if (!read_limit(arguments, BANDWIDTH, 1e9, &bandwidth) || !read_limit(arguments, ARITHMETIC, 1e12, &arithmetic))
        return EXIT_USAGE;
    if (page && is_same_file(page, path)) return usage_error(&REPORT_COMMAND, "the page would overwrite the trace");
    Summary *summary = load(path);
    if (!summary) return 1;
    if (!summary->kernels.sorted.count)
        log_line(LOG_WARNING, "%s has no launch: the program ran nothing on Kiln. Its log says where the model went",
                 path);
    for (DeviceUse *use = summary->devices; use < summary->devices + summary->device_count; use++)
        if (use->launches) find_limits(use, bandwidth, arithmetic);

    ReportTable tables[TABLE_COUNT] = {};
    bool ok = fill_tables(summary, tables);
    for (size_t t = 0; ok && t < TABLE_COUNT; t++) {
        if (t) putchar('\n');
        print_table(stdout, &tables[t]);
    }
    ok = ok && (!page || save_page(page, path, summary, tables));
    for (size_t t = 0; t < TABLE_COUNT; t++) free(tables[t].rows.items);
    summary_free(summary);
    return !ok;
}

const Command REPORT_COMMAND = {
    .name = "report",
    .summary = "Show where the time went in a trace",
    .details = "TRACE is a .csv or .json file from `kiln run --trace`. The report lists the time by kernel, idle gaps\n"
               "and declined ops. It measures the limits of the traced device, if this machine has one like it.",
    .options = {[HTML] = {"html", "FILE", "Also write a page with a timeline and a roofline plot"},
                [BANDWIDTH] = {"bandwidth", "GB/s", "Take this as the device's bandwidth"},
                [ARITHMETIC] = {"arithmetic", "TFLOP/s", "Take this as its arithmetic rate"}},
    .operand = "TRACE",
    .run = report,
};
