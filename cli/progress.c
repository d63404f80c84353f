#include "progress.h"

#include <stdio.h>
#include <unistd.h>

static const char FULL[] = "##############################";

void show_progress(size_t done, size_t total, const char *label) {
    const int width = sizeof FULL - 1;
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\033[K[%-*.*s] %zu/%zu %s\r", width, (int)(width * done / total), FULL, done, total, label);
}

void clear_progress() {
    if (isatty(STDERR_FILENO)) fputs("\033[K", stderr);
}
