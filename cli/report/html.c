#include "report/html.h"

#include <stdarg.h>
#include <string.h>

void html(FILE *out, const char *markup, ...) {
    va_list texts;
    va_start(texts, markup);
    for (; *markup; markup++) {
        if (*markup != '$') fputc(*markup, out);
        for (const char *c = *markup == '$' ? va_arg(texts, const char *) : ""; *c; c++) {
            if (strchr("&<>\"'", *c)) fprintf(out, "&#%d;", *c);
            else fputc(*c, out);
        }
    }
    va_end(texts);
}
