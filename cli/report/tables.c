#include "report/tables.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

#define BLANK ((Text){"-"})

Text text_of(const char *format, ...) {
    Text text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.text, sizeof text.text, format, arguments);
    va_end(arguments);
    return text;
}

static Text figure(double value, const char *prefix, const char *unit) {
    return text_of("%.*f %s%s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, prefix, unit);
}

Text duration_text(double time) {
    return time < 999.5e3   ? figure(time / 1e3, "µ", "s")
           : time < 999.5e6 ? figure(time / 1e6, "m", "s")
                            : figure(time / 1e9, "", "s");
}

Text amount_text(double amount, const char *unit) {
    static const char *const PREFIXES[] = {"", "k", "M", "G", "T", "P"};
    if (!(amount > 0 && isfinite(amount))) return BLANK;
    size_t prefix = 0;
    for (; amount >= 999.5 && prefix + 1 < COUNT_OF(PREFIXES); prefix++) amount /= 1000;
    return prefix ? figure(amount, PREFIXES[prefix], unit) : text_of("%.0f %s", amount, unit);
}

Text ops_text(const Tally *step) {
    Text ops = {""};
    for (const char *op = step->what.ops; *op;) {
        const size_t length = strcspn(op, "+");
        const char *after = op;
        int repeats = 0;
        for (; *after && strcspn(after, "+") == length && !strncmp(after, op, length); repeats++)
            after += length + (after[length] != 0);
        ops = text_of("%s%s%.*s%s", ops.text, *ops.text ? " " : "", (int)length, op,
                      repeats > 1 ? text_of("×%d", repeats).text : "");
        op = after;
    }
    return ops;
}

Text limit_text(const Summary *s, const Tally *t) {
    const DeviceUse *device = &s->devices[t->device];
    const double seconds = t->time / 1e9;
    const double memory = device->bandwidth && seconds ? t->bytes / seconds / device->bandwidth : 0;
    const double arithmetic = device->arithmetic && seconds ? t->flops / seconds / device->arithmetic : 0;
    if (!memory && !arithmetic) return BLANK;
    return text_of("%3.0f%% of %s", 100 * fmax(memory, arithmetic), memory >= arithmetic ? "bandwidth" : "arithmetic");
}

static double share_of(double part, double whole) { return whole > 0 ? part / whole : 0; }
static Text percent(double share) { return text_of("%.1f%%", 100 * share); }
static Text plain(const char *text) { return *text ? text_of("%s", text) : BLANK; }
static Text whole(double count) { return text_of("%.0f", count); }
static double lifetime(const DeviceUse *d) { return (double)(d->last - d->first); }

Text on_device(const Summary *s, size_t device, const char *text) {
    return s->device_count > 1 ? text_of("%s %s", s->devices[device].name, text) : plain(text);
}

static bool add_row(ReportTable *table, const Row *row) { return APPEND(table->rows, *row); }

static bool fill_devices(const Summary *s, ReportTable *table) {
    *table = (ReportTable){
        .title = "Devices",
        .note = "From the first launch to the last. Bandwidth and arithmetic are the device's limits.",
        .columns = {"Device", "Name", "Driver", ">Graphs", ">Launches", ">Busy", ">Of", ">Bandwidth", ">Arithmetic"}};
    bool ok = true;
    for (const DeviceUse *d = s->devices; d < s->devices + s->device_count; d++)
        ok &= add_row(
            table, &(Row){.cells = {plain(d->name), plain(d->description), plain(d->driver), whole((double)d->graphs),
                                    whole((double)d->launches), duration_text(d->busy), duration_text(lifetime(d)),
                                    amount_text(d->bandwidth, "B/s"), amount_text(d->arithmetic, "FLOP/s")}});
    return ok;
}

static bool fill_kernels(const Summary *s, ReportTable *table) {
    *table = (ReportTable){
        .title = "Time by kernel",
        .has_shares = true,
        .note = "Rates count only the bytes and arithmetic that the ops cannot do without.",
        .columns = {"Kernel", ">Share", ">Time", ">Launches", ">Each", ">Memory", ">Arithmetic", "Reaches"}};
    bool ok = true;
    for (size_t i = 0; i < s->kernels.sorted.count; i++) {
        const Tally *t = s->kernels.sorted.items[i];
        const double share = share_of(t->time, s->calls[TRACE_LAUNCH].time);
        ok &= add_row(table, &(Row){{on_device(s, t->device, t->what.kernel), percent(share), duration_text(t->time),
                                     whole(t->count), duration_text(t->time / t->count),
                                     amount_text(share_of(t->bytes, t->time) * 1e9, "B/s"),
                                     amount_text(share_of(t->flops, t->time) * 1e9, "FLOP/s"), limit_text(s, t)},
                                    t,
                                    share});
    }
    return ok;
}

static bool fill_steps(const Summary *s, ReportTable *table) {
    *table = (ReportTable){.title = "Costliest steps",
                           .has_shares = true,
                           .note = "A step is a kernel with the same ops and shapes, in any layer.",
                           .columns = {"Step", ">Share", ">Each", "Reaches", "Operand", "Result", "First made", "Ops"}};
    bool ok = true;
    for (size_t i = 0; i < smaller(s->steps.sorted.count, LISTED_STEPS); i++) {
        const Tally *t = s->steps.sorted.items[i];
        const double share = share_of(t->time, s->calls[TRACE_LAUNCH].time);
        ok &= add_row(table, &(Row){{text_of("%2zu %s", i + 1, on_device(s, t->device, t->what.kernel).text),
                                     percent(share), duration_text(t->time / t->count), limit_text(s, t),
                                     plain(t->what.operand), plain(t->what.shape), plain(t->tensor), ops_text(t)},
                                    t->kernel,
                                    share});
    }
    return ok;
}

static const char *const CALL_NAMES[TRACE_KIND_COUNT + 1] = {
    [TRACE_COMPUTE] = "submitting graphs", [TRACE_PLAN] = "planning", [TRACE_COMPILE] = "compiling or loading kernels",
    [TRACE_REPACK] = "repacking weights",  [TRACE_COPY] = "copying",  [TRACE_WAIT] = "waiting for the device",
    [TRACE_KIND_COUNT] = "outside Kiln"};

static bool add_idle(ReportTable *table, Text what, double time, const DeviceUse *device, const char *cause) {
    const double share = share_of(time, lifetime(device));
    return add_row(table, &(Row){{what, percent(share), duration_text(time), plain(cause)}, nullptr, share});
}

static bool fill_idle(const Summary *s, ReportTable *table) {
    *table = (ReportTable){.title = "Idle gaps",
                           .has_shares = true,
                           .note = "The totals, and then the longest single gaps.",
                           .columns = {"Gap", ">Share", ">Time", "The host was mostly"}};
    bool ok = true;
    for (size_t i = 0; i < s->device_count; i++) {
        const DeviceUse *d = &s->devices[i];
        if (!d->launches) continue;
        const double between = fmax(0, lifetime(d) - d->busy - d->idle_in_graphs);
        ok &= add_idle(table, on_device(s, i, "all between graphs"), between, d, "");
        ok &= add_idle(table, on_device(s, i, "all within graphs"), d->idle_in_graphs, d, "");
        for (const Gap *gap = d->gaps; gap < d->gaps + LONGEST_GAPS && gap->length; gap++) {
            const Text where = text_of("at %.3f s, before %s", (double)gap->start / 1e9, gap->before);
            ok &= add_idle(table, on_device(s, i, where.text), (double)gap->length, d, CALL_NAMES[gap->cause]);
        }
    }
    return ok;
}

static bool fill_calls(const Summary *s, ReportTable *table) {
    *table = (ReportTable){.title = "The host's time in Kiln",
                           .note = "Submitting a new graph includes its planning, compiling and repacking.",
                           .columns = {"Activity", ">Time", ">Calls", ">Each", ">Bytes"}};
    bool ok = true;
    for (TraceKind kind = TRACE_COMPUTE; kind < TRACE_KIND_COUNT; kind++) {
        const double count = s->calls[kind].count, time = s->calls[kind].time;
        ok &= !count ||
              add_row(table, &(Row){.cells = {plain(CALL_NAMES[kind]), duration_text(time), whole(count),
                                              duration_text(time / count), amount_text(s->calls[kind].bytes, "B")}});
    }
    return ok;
}

static bool fill_declined(const Summary *s, ReportTable *table) {
    *table = (ReportTable){.title = "Declined ops",
                           .note = s->refusals.count ? "The host runs these elsewhere, if its graphs have them."
                                                     : "None: Kiln accepted every op that the host offered.",
                           .columns = {"Op", "First tensor", "Reason"}};
    bool ok = true;
    for (size_t i = 0; i < s->refusals.count; i++) {
        const Refusal *r = &s->refusals.items[i];
        ok &= add_row(table, &(Row){.cells = {plain(r->op), plain(r->tensor), plain(r->reason)}});
    }
    return ok;
}

bool fill_tables(const Summary *s, ReportTable tables[TABLE_COUNT]) {
    return fill_devices(s, &tables[TABLE_DEVICES]) && fill_kernels(s, &tables[TABLE_KERNELS]) &&
           fill_steps(s, &tables[TABLE_STEPS]) && fill_idle(s, &tables[TABLE_IDLE]) &&
           fill_calls(s, &tables[TABLE_CALLS]) && fill_declined(s, &tables[TABLE_DECLINED]);
}

static size_t characters(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += (*text & 0xc0) != 0x80;
    return count;
}

// Row 0 is the heading.
static const char *cell_at(const ReportTable *table, size_t row, size_t column) {
    const char *heading = table->columns[column];
    return row ? table->rows.items[row - 1].cells[column].text : heading + (*heading == '>');
}

void print_table(FILE *out, const ReportTable *table) {
    size_t widths[TABLE_COLUMNS] = {}, columns = 0;
    for (; columns < TABLE_COLUMNS && table->columns[columns]; columns++)
        for (size_t row = 0; row <= table->rows.count; row++)
            widths[columns] = larger(widths[columns], characters(cell_at(table, row, columns)));
    fprintf(out, "%s. %s\n", table->title, table->note);
    for (size_t row = 0; table->rows.count && row <= table->rows.count; row++) {
        for (size_t c = 0; c < columns; c++) {
            const char *cell = cell_at(table, row, c);
            const int padding = (int)(widths[c] - characters(cell));
            if (*table->columns[c] == '>') fprintf(out, "  %*s%s", padding, "", cell);
            else fprintf(out, "  %s%*s", cell, c + 1 < columns ? padding : 0, "");
        }
        fputc('\n', out);
    }
}
