#include "report/summary.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#define MOST_KERNELS 1024
#define MOST_STEPS 16384 // beyond it, new steps count only toward their kernels
#define MOST_REFUSALS 256
#define GAP_LOOKBACK 4096 // spans
#define PERIODS 9

#define COPY(to, text) snprintf(to, sizeof(to), "%s", text)

const Span *recent_span(const Summary *s, size_t age) {
    return age < smaller(s->spans, MOST_RECENT) ? &s->recent[(s->spans - 1 - age) % MOST_RECENT] : nullptr;
}

static int compare_keys(const void *a, const void *b) { return memcmp(a, b, sizeof(Hash)); }

static Tally *tally_for(Tallies *tallies, size_t most, Tally wanted) {
    wanted.key = hash_bytes(&wanted.what, sizeof wanted.what, wanted.device);
    Tally **known = tfind(&wanted, &tallies->tree, compare_keys);
    if (known) return *known;
    Tally *tally = tallies->sorted.count < most ? NEW(Tally) : nullptr;
    if (tally && APPEND(tallies->sorted, tally)) {
        *tally = wanted;
        return tsearch(tally, &tallies->tree, compare_keys) ? tally : nullptr;
    }
    free(tally);
    return nullptr;
}

static void count_launch(Tally *tally, const TraceEvent *e, const Span *span) {
    if (!tally) return;
    tally->count++, tally->time += (double)(span->end - span->start);
    tally->bytes += (double)e->bytes, tally->flops += (double)e->flops;
}

// A call to compute contains the others, so it is the cause only if none of them is.
static TraceKind cause_of(const Summary *s, const Gap *gap) {
    u64 overlap[TRACE_KIND_COUNT] = {};
    const Span *span;
    for (size_t age = 0; age < GAP_LOOKBACK && (span = recent_span(s, age)); age++) {
        const u64 start = larger(span->start, gap->start), end = smaller(span->end, gap->start + gap->length);
        if (start < end) overlap[span->kind] += end - start;
    }
    TraceKind cause = TRACE_PLAN;
    for (TraceKind kind = TRACE_PLAN; kind <= TRACE_COPY; kind++)
        if (overlap[kind] > overlap[cause]) cause = kind;
    if (overlap[cause] > gap->length / 3) return cause;
    cause = overlap[TRACE_WAIT] > overlap[TRACE_COMPUTE] ? TRACE_WAIT : TRACE_COMPUTE;
    return overlap[cause] > gap->length / 2 ? cause : TRACE_KIND_COUNT;
}

static void note_gap(const Summary *s, DeviceUse *device, const TraceEvent *e) {
    Gap gap = {.start = device->last, .length = e->started - device->last};
    if (gap.length <= device->gaps[LONGEST_GAPS - 1].length) return;
    COPY(gap.before, e->tensor);
    gap.cause = cause_of(s, &gap);
    size_t place = LONGEST_GAPS - 1;
    for (; place && device->gaps[place - 1].length < gap.length; place--) device->gaps[place] = device->gaps[place - 1];
    device->gaps[place] = gap;
}

static bool add_launch(Summary *s, const TraceEvent *e, Span *span) {
    DeviceUse *device = &s->devices[span->device];
    span->opens_graph = !e->launch || !device->launches;
    if (!span->opens_graph) span->start = trace_own_start(e, device->last_launch_ended);
    if (!span->opens_graph && e->started > device->last_launch_ended)
        device->idle_in_graphs += (double)(e->started - device->last_launch_ended);
    if (device->launches && e->started > device->last) note_gap(s, device, e);
    device->first = device->launches ? smaller(device->first, e->started) : e->started;
    device->last = larger(device->last, e->ended), device->last_launch_ended = e->ended;
    device->launches++, device->graphs += span->opens_graph, device->busy += (double)(span->end - span->start);

    Tally wanted = {.device = span->device};
    COPY(wanted.what.kernel, e->kernel);
    Tally *kernel = tally_for(&s->kernels, MOST_KERNELS, wanted);
    COPY(wanted.what.ops, e->ops), COPY(wanted.what.operand, e->operand), COPY(wanted.what.shape, e->shape);
    COPY(wanted.tensor, e->tensor), wanted.kernel = kernel;
    Tally *step = kernel ? tally_for(&s->steps, MOST_STEPS, wanted) : nullptr;
    count_launch(kernel, e, span), count_launch(step, e, span);
    span->kernel = kernel, span->step = step;
    return kernel;
}

static void add_refusal(Summary *s, const TraceEvent *e) {
    Refusal refusal;
    COPY(refusal.op, e->ops), COPY(refusal.tensor, e->tensor), COPY(refusal.reason, e->note);
    if (s->refusals.count < MOST_REFUSALS) (void)APPEND(s->refusals, refusal);
}

static const char *add_event(void *summary, const TraceEvent *e) {
    Summary *s = summary;
    Span span = {.kind = e->kind, .start = e->started, .end = e->ended, .bytes = e->bytes};
    while (span.device < s->device_count && strcmp(s->devices[span.device].name, e->device) != 0) span.device++;
    if (span.device == MAX_DEVICES) return "it names more devices than Kiln can use";
    DeviceUse *device = &s->devices[span.device];
    if (span.device == s->device_count) COPY(device->name, e->device), s->device_count++;

    if (e->kind == TRACE_DEVICE) COPY(device->description, e->note), COPY(device->driver, e->ops);
    if (e->kind == TRACE_DECLINED) add_refusal(s, e);
    if (e->kind < TRACE_LAUNCH) return nullptr;
    if (e->kind == TRACE_LAUNCH && !add_launch(s, e, &span)) return "it names more kernels than Kiln has";
    s->calls[e->kind].count++, s->calls[e->kind].bytes += (double)e->bytes;
    s->calls[e->kind].time += (double)(span.end - span.start);
    COPY(span.call, e->kind == TRACE_COPY ? e->ops : TRACE_KIND_NAMES[e->kind]), COPY(span.tensor, e->tensor);
    s->recent[s->spans++ % MOST_RECENT] = span;
    return nullptr;
}

static int longest_first(const void *a, const void *b) {
    const double x = (*(Tally *const *)a)->time, y = (*(Tally *const *)b)->time;
    return (x < y) - (x > y);
}

static void rank(Tallies *tallies) {
    if (tallies->sorted.count) qsort(tallies->sorted.items, tallies->sorted.count, sizeof(Tally *), longest_first);
    for (size_t i = 0; i < tallies->sorted.count; i++) tallies->sorted.items[i]->rank = i;
}

Summary *summarize(FILE *file, const char *name) {
    Summary *s = NEW(Summary);
    if (s && read_trace(file, name, add_event, s)) {
        rank(&s->kernels), rank(&s->steps);
        return s;
    }
    summary_free(s);
    return nullptr;
}

void summary_free(Summary *s) {
    if (!s) return;
    tdestroy(s->kernels.tree, free), tdestroy(s->steps.tree, free);
    free(s->kernels.sorted.items), free(s->steps.sorted.items), free(s->refusals.items), free(s);
}

static int shortest_first(const void *a, const void *b) {
    const Period *x = a, *y = b;
    return (x->end - x->start > y->end - y->start) - (x->end - x->start < y->end - y->start);
}

// A graph is known by its first launch. A period runs from one end of the trace's last graph to the next.
Period typical_token(const Summary *s) {
    Period periods[PERIODS], last_graph = {};
    size_t count = 0;
    const Span *span, *mark = nullptr;
    u64 graph_end = 0, later_end = 0;
    for (size_t age = 0; count < PERIODS && (span = recent_span(s, age)); age++) {
        if (span->kind != TRACE_LAUNCH) continue;
        graph_end = larger(graph_end, span->end);
        if (!mark) last_graph = (Period){span->start, graph_end, false};
        if (!span->opens_graph) continue;
        if (!mark) mark = span;
        if (span->step == mark->step && !strcmp(span->tensor, mark->tensor)) {
            if (graph_end < later_end) periods[count++] = (Period){graph_end, later_end, true};
            later_end = graph_end;
        }
        graph_end = 0;
    }
    qsort(periods, count, sizeof(Period), shortest_first);
    return count ? periods[(count - 1) / 2] : last_graph;
}
