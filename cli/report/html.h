// What the parts of the page share.
#pragma once

#include "report/tables.h"

#define KERNEL_COLOURS 8 // in page.css; later kernels share a grey

// Writes markup in which each '$' stands for the next argument, a string, which stays text.
void html(FILE *out, const char *markup, ...);

// The class that gives a kernel its colour.
static inline Text colour_of(const Tally *kernel) {
    return text_of("k%zu", (size_t)smaller(kernel->rank, KERNEL_COLOURS));
}

void write_timeline(FILE *out, const Summary *summary, Period token);
void write_roofline(FILE *out, const Summary *summary, size_t device);
