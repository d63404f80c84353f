#include "report/page.h"

#include "report/html.h"

static const char STYLE[] = {
#embed "page.css" suffix(, 0)
};

static void write_table(FILE *out, const ReportTable *table) {
    html(out, "<section><h2>$</h2><p>$</p>\n<div class=scroll><table><tr>", table->title, table->note);
    for (size_t c = 0; table->rows.count && c < TABLE_COLUMNS && table->columns[c]; c++)
        html(out, *table->columns[c] == '>' ? "<th class=figure>$" : "<th>$",
             table->columns[c] + (*table->columns[c] == '>'));
    for (size_t r = 0; r < table->rows.count; r++) {
        const Row *row = &table->rows.items[r];
        html(out, "\n<tr class=\"$\">", row->kernel ? colour_of(row->kernel).text : "");
        for (size_t c = 0; c < TABLE_COLUMNS && table->columns[c]; c++) {
            html(out, *table->columns[c] == '>' ? "<td class=figure>$" : "<td>$", row->cells[c].text);
            if (c == SHARE_COLUMN && table->has_shares)
                fprintf(out, "<span class=bar><span style=\"width:%.1f%%\"></span></span>", 100 * row->share);
        }
    }
    html(out, "</table></div></section>\n");
}

static void write_card(FILE *out, const char *value, const char *meaning) {
    html(out, "<div><strong>$</strong>$</div>\n", value, meaning);
}

static void write_headlines(FILE *out, const Summary *s, Period token) {
    const Span *span;
    Tally sum = {};
    bool one_device = true;
    for (size_t age = 0; (span = recent_span(s, age)); age++) {
        if (span->kind != TRACE_LAUNCH || span->start < token.start || span->end > token.end) continue;
        one_device &= !sum.count || sum.device == span->device;
        sum.device = span->device, sum.count++, sum.bytes += (double)span->bytes;
        sum.time += (double)(span->end - span->start);
    }
    const double length = (double)(token.end - token.start), bandwidth = s->devices[sum.device].bandwidth;
    if (!sum.time) return;
    html(out, "<div class=cards>\n");
    write_card(out, duration_text(length).text,
               token.repeats ? text_of("for a token, or %.1f a second", 1e9 / length).text : "for the last graph");
    write_card(out, duration_text(sum.time).text,
               text_of("of it in %.0f launches, or %.0f%%", sum.count, 100 * sum.time / length).text);
    write_card(out, amount_text(sum.bytes, "B").text,
               bandwidth && one_device
                   ? text_of("moved, at %.0f%% of the bandwidth", 1e11 * sum.bytes / length / bandwidth).text
                   : "moved");
    write_card(out, text_of("%zu", s->refusals.count).text, s->refusals.count == 1 ? "declined op" : "declined ops");
    html(out, "</div>\n");
}

void write_page(FILE *out, const char *trace_name, const Summary *s, const ReportTable tables[TABLE_COUNT]) {
    html(out,
         "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
         "<meta name=viewport content=\"width=device-width,initial-scale=1\">\n"
         "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
         "<title>Kiln report: $</title>\n",
         trace_name);
    fprintf(out, "<style>\n%s</style>\n", STYLE);
    html(out, "<main><h1>Where the time goes <small>$</small></h1>\n", trace_name);
    const Period token = typical_token(s);
    write_headlines(out, s, token);
    write_timeline(out, s, token);
    write_table(out, &tables[TABLE_KERNELS]);
    for (size_t device = 0; device < s->device_count; device++) write_roofline(out, s, device);
    for (size_t t = TABLE_STEPS; t < TABLE_COUNT; t++) write_table(out, &tables[t]);
    write_table(out, &tables[TABLE_DEVICES]);
    html(out, "<footer>Written by kiln " KILN_VERSION ".</footer></main></html>\n");
}
