// One token as lanes of boxes: the host's calls, and under each device a lane for each of its kernels.
#include <math.h>

#include "report/html.h"

#define TICKS 6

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

// The spans of one kernel, or with none the host's calls. Longer calls end later, so they are drawn under shorter ones.
static void write_lane(FILE *out, const Summary *s, Period token, const Tally *kernel, const char *name) {
    const Span *span;
    double time = 0;
    for (size_t age = 0; (span = recent_span(s, age)); age++)
        if (is_shown(span, token) && span->kernel == kernel)
            time += (double)(smaller(span->end, token.end) - larger(span->start, token.start));
    if (kernel && !time) return;
    html(out, "<div class=lane><b>$<small>$</small></b><div>\n", name, kernel ? duration_text(time).text : "");
    for (size_t age = 0; (span = recent_span(s, age)); age++)
        if (is_shown(span, token) && span->kernel == kernel) write_box(out, span, token);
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
    if (token.end <= token.start) return;
    html(out, "<section id=timeline><h2>$</h2><p>$ Point at a box for its ops and shapes.</p>\n",
         token.repeats ? "One token" : "The last graph",
         token.repeats ? "The median of the last few repeats." : "No graph repeats at the end of this trace.");
    for (int zoom = 1; zoom <= 64; zoom *= 4)
        fprintf(out, "<input type=radio name=zoom id=z%d%s><label for=z%d>%d×</label>", zoom,
                zoom == 1 ? " checked" : "", zoom, zoom);
    html(out, "<div class=scroll><div class=lanes>\n");
    write_axis(out, token);
    write_lane(out, s, token, NULL, "Host");
    for (size_t device = 0; device < s->device_count; device++)
        for (size_t i = 0; i < s->kernels.sorted.count; i++) {
            const Tally *kernel = s->kernels.sorted.items[i];
            if (kernel->device == device)
                write_lane(out, s, token, kernel, on_device(s, device, kernel->what.kernel).text);
        }
    html(out, "</div></div></section>\n");
}
