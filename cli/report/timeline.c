// One token as lanes of boxes: the host's calls, the costliest steps in the order in which they run, and the rest.
#include <math.h>
#include <stdlib.h>

#include "report/html.h"

#define TICKS 6
#define MOST_LANES 12
#define LEAST_SHARE 0.005 // of the token, for a lane

typedef struct {
    const Span *first;
    double time;
} Lane;

static bool is_shown(const Span *span, Period token) { return span->end > token.start && span->start < token.end; }

static double percent_at(Period token, u64 time) {
    return 100 * (double)(clamped(time, token.start, token.end) - token.start) / (double)(token.end - token.start);
}

static void write_box(FILE *out, const Span *span, Period token) {
    const double left = percent_at(token, span->start), width = percent_at(token, span->end) - left;
    const Tally *step = span->step;
    const char *name = span->kernel ? span->kernel->what.kernel : span->call;
    html(out, "<i class=\"$\" style=\"$\" title=\"$ $: $",
         span->kernel ? colour_of(span->kernel).text : TRACE_KIND_NAMES[span->kind],
         text_of("left:%.4f%%;width:%.4f%%", left, width).text, name, span->tensor,
         duration_text((double)(span->end - span->start)).text);
    if (span->bytes) html(out, ", $", amount_text((double)span->bytes, "B").text);
    if (step) html(out, "\n$\n$ → $", ops_text(step).text, step->what.operand, step->what.shape);
    html(out, "\"><span>$</span></i>\n", span->kernel ? span->tensor : name);
}

static double time_within(const Span *span, Period token) {
    return (double)(smaller(span->end, token.end) - larger(span->start, token.start));
}

static int longest_first(const void *a, const void *b) {
    const double x = ((const Lane *)a)->time, y = ((const Lane *)b)->time;
    return (x < y) - (x > y);
}

static int earliest_first(const void *a, const void *b) {
    const u64 x = ((const Lane *)a)->first->start, y = ((const Lane *)b)->first->start;
    return (x > y) - (x < y);
}

// `lanes` has a zeroed place for each step. Returns how many of them get a lane.
static size_t choose_lanes(const Summary *s, Period token, Lane *lanes) {
    const Span *span;
    for (size_t age = 0; (span = recent_span(s, age)); age++)
        if (span->step && is_shown(span, token))
            lanes[span->step->rank] = (Lane){span, lanes[span->step->rank].time + time_within(span, token)};
    qsort(lanes, s->steps.sorted.count, sizeof *lanes, longest_first);
    size_t count = 0;
    while (count < smaller(s->steps.sorted.count, MOST_LANES) &&
           lanes[count].time > LEAST_SHARE * (double)(token.end - token.start))
        count++;
    qsort(lanes, count, sizeof *lanes, earliest_first);
    return count;
}

// The host's lane is 0, and the one for the remaining steps is the last.
static size_t lane_of(const Span *span, const Lane *lanes, size_t count) {
    size_t lane = 0;
    while (lane < count && lanes[lane].first->step != span->step) lane++;
    return span->kernel ? lane + 1 : 0;
}

// A call ends after those that it contains, so drawing the newest first leaves them all visible.
static void write_lane(FILE *out, const Summary *s, Period token, const Lane *lanes, size_t count, size_t lane) {
    const Span *span, *first = lane && lane <= count ? lanes[lane - 1].first : nullptr;
    double time = 0;
    for (size_t age = 0; (span = recent_span(s, age)); age++)
        if (is_shown(span, token) && lane_of(span, lanes, count) == lane) time += time_within(span, token);
    if (!time) return;
    html(out, "<div class=lane><b><em>$ <small>$</small></em><small>$</small></b><div>\n",
         first  ? on_device(s, first->device, first->kernel->what.kernel).text
         : lane ? "other steps"
                : "host",
         first ? first->tensor : "", lane ? duration_text(time).text : "");
    for (size_t age = 0; (span = recent_span(s, age)); age++)
        if (is_shown(span, token) && lane_of(span, lanes, count) == lane) write_box(out, span, token);
    html(out, "</div></div>\n");
}

static void write_axis(FILE *out, Period token) {
    const double length = (double)(token.end - token.start), power = pow(10, floor(log10(length / TICKS)));
    const double step = power * (length / TICKS >= 5 * power ? 5 : length / TICKS >= 2 * power ? 2 : 1);
    html(out, "<div class=\"lane axis\"><b></b><div>");
    for (int tick = 0; tick * step < 0.95 * length; tick++)
        html(out, "<u style=\"$\">$</u>", text_of("left:%.3f%%", 100 * tick * step / length).text,
             tick ? duration_text(tick * step).text : "0");
    html(out, "</div></div>\n");
}

void write_timeline(FILE *out, const Summary *s, Period token) {
    Lane *lanes = token.end > token.start ? allocate_zeroed(s->steps.sorted.count, sizeof(Lane)) : nullptr;
    if (!lanes) return;
    const size_t count = choose_lanes(s, token, lanes);
    html(out,
         "<section id=timeline><h2>$</h2><p>$ A lane is a step, named by the first tensor that it makes. Point at a "
         "box for its ops and shapes.</p>\n",
         token.repeats ? "One token" : "The last graph",
         token.repeats ? "The median of the last few repeats." : "No graph repeats at the end of this trace.");
    for (int zoom = 1; zoom <= 64; zoom *= 4)
        fprintf(out, "<input type=radio name=zoom id=z%d%s><label for=z%d>%d×</label>", zoom,
                zoom == 1 ? " checked" : "", zoom, zoom);
    html(out, "<div class=scroll><div class=lanes>\n");
    write_axis(out, token);
    for (size_t lane = 0; lane <= count + 1; lane++) write_lane(out, s, token, lanes, count, lane);
    free(lanes);
    html(out, "</div></div></section>\n");
}
