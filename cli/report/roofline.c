// Each step's arithmetic rate against its arithmetic for each byte, under the device's two limits. Both axes are
// logarithmic.
#include <math.h>

#include "report/html.h"

#define MOST_POINTS 80
#define LEAST_SHARE 0.005 // of the time; lesser steps would only stretch the axes

enum { WIDTH = 1080, HEIGHT = 400, LEFT = 96, RIGHT = WIDTH - 24, TOP = 20, BOTTOM = HEIGHT - 44 };

// In powers of ten.
typedef struct {
    double least, most;
} Axis;

typedef struct {
    FILE *out;
    Axis x, y;
} Plot;

static void include(Axis *axis, double value) {
    axis->least = fmin(axis->least, floor(log10(value) - 0.1));
    axis->most = fmax(axis->most, ceil(log10(value) + 0.1));
}

static double along(Axis axis, double value) { return (log10(value) - axis.least) / (axis.most - axis.least); }
static double x_of(const Plot *p, double intensity) { return LEFT + (RIGHT - LEFT) * along(p->x, intensity); }
static double y_of(const Plot *p, double rate) { return BOTTOM - (BOTTOM - TOP) * along(p->y, rate); }
static double intensity_of(const Tally *t) { return t->flops / t->bytes; }
static double rate_of(const Tally *t) { return t->flops / t->time * 1e9; }

static void line(const Plot *p, const char *class, double x1, double y1, double x2, double y2) {
    fprintf(p->out, "<line class=%s x1=%.1f y1=%.1f x2=%.1f y2=%.1f />\n", class, x1, y1, x2, y2);
}

static void label(const Plot *p, const char *class, double x, double y, const char *text) {
    html(p->out, "<text class=\"$\" $>$</text>\n", class, text_of("x=%.1f y=%.1f", x, y).text, text);
}

static void draw_axes(const Plot *p) {
    for (int power = (int)p->x.least; power <= p->x.most; power++) {
        const double x = x_of(p, pow(10, power));
        line(p, "grid", x, TOP, x, BOTTOM);
        label(p, "middle", x, BOTTOM + 17, text_of("%g", pow(10, power)).text);
    }
    for (int power = (int)p->y.least; power <= p->y.most; power++) {
        const double y = y_of(p, pow(10, power));
        line(p, "grid", LEFT, y, RIGHT, y);
        label(p, "end", LEFT - 8, y + 4, amount_text(pow(10, power), "FLOP/s").text);
    }
    label(p, "middle", (LEFT + RIGHT) / 2.0, HEIGHT - 6, "FLOPs for each byte moved");
}

static void draw_roof(const Plot *p, const DeviceUse *d) {
    const double from = fmax(pow(10, p->x.least), pow(10, p->y.least) / d->bandwidth);
    const double x1 = x_of(p, from), y1 = y_of(p, from * d->bandwidth);
    const double x2 = x_of(p, d->arithmetic / d->bandwidth), y2 = y_of(p, d->arithmetic);
    line(p, "roof", x1, y1, x2, y2), line(p, "roof", x2, y2, RIGHT, y2);
    label(p, "end limit", x1 + 0.3 * (x2 - x1) - 8, y1 + 0.3 * (y2 - y1) - 8, amount_text(d->bandwidth, "B/s").text);
    label(p, "middle limit", x2, y2 - 10, amount_text(d->arithmetic, "FLOP/s").text);
}

static void draw_point(const Plot *p, const Summary *s, const Tally *t) {
    const double x = x_of(p, intensity_of(t)), y = y_of(p, rate_of(t));
    const bool listed = t->rank < LISTED_STEPS;
    const double radius = fmax(listed ? 8.5 : 4, 26 * sqrt(t->time / s->calls[TRACE_LAUNCH].time));
    html(p->out, "<circle class=$ $><title>$ $: $\n$\n$ → $</title></circle>\n", colour_of(t->kernel).text,
         text_of("cx=%.1f cy=%.1f r=%.1f", x, y, radius).text, t->what.kernel, t->tensor, limit_text(s, t).text,
         ops_text(t).text, t->what.operand, t->what.shape);
    if (listed) label(p, "middle rank", x, y + 3.5, text_of("%zu", t->rank + 1).text);
}

void write_roofline(FILE *out, const Summary *s, size_t device) {
    const Tally *points[MOST_POINTS];
    size_t count = 0;
    Plot p = {out, {INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
    for (size_t i = 0; i < s->steps.sorted.count && count < MOST_POINTS; i++) {
        const Tally *t = s->steps.sorted.items[i];
        if (t->device != device || !t->flops || !t->bytes || t->time <= LEAST_SHARE * s->devices[device].busy) continue;
        points[count++] = t;
        include(&p.x, intensity_of(t)), include(&p.y, rate_of(t));
    }
    if (!count) return;
    const DeviceUse *d = &s->devices[device];
    const bool has_roof = d->bandwidth && d->arithmetic;
    if (has_roof) include(&p.x, d->arithmetic / d->bandwidth), include(&p.y, d->arithmetic);

    html(out,
         "<section class=roofline><h2>$</h2><p>$ A step's area is its time, and its number is its row below.</p>\n",
         on_device(s, device, "Roofline").text,
         has_roof ? "Under the slope memory is the limit, and under the flat part arithmetic."
                  : "This device's limits are unknown; give them with --bandwidth and --arithmetic.");
    fprintf(out, "<svg viewBox=\"0 0 %d %d\" role=img aria-label=\"Roofline plot\">\n", WIDTH, HEIGHT);
    draw_axes(&p);
    if (has_roof) draw_roof(&p, d);
    while (count) draw_point(&p, s, points[--count]);
    html(out, "</svg></section>\n");
}
