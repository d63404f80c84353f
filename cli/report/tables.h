// The report's tables, as text that the terminal and the page both show.
#pragma once

#include "report/summary.h"

#define TABLE_COLUMNS 10
#define LISTED_STEPS 12
#define SHARE_COLUMN 1

typedef struct {
    char text[192];
} Text;

typedef struct {
    Text cells[TABLE_COLUMNS];
    const Tally *kernel; // that the row is about, if any
    double share;        // of the time, from 0 to 1
} Row;

typedef struct {
    const char *title, *note;
    const char *columns[TABLE_COLUMNS]; // a leading '>' marks figures, which align right
    bool has_shares;                    // in SHARE_COLUMN
    LIST(Row) rows;
} ReportTable;

enum { TABLE_DEVICES, TABLE_KERNELS, TABLE_STEPS, TABLE_IDLE, TABLE_CALLS, TABLE_DECLINED, TABLE_COUNT };

// The caller frees each table's rows.
bool fill_tables(const Summary *summary, ReportTable tables[TABLE_COUNT]);
void print_table(FILE *out, const ReportTable *table);

[[gnu::format(printf, 1, 2)]] Text text_of(const char *format, ...);
Text duration_text(double nanoseconds);
Text amount_text(double amount, const char *unit); // with a prefix, as in "3.18 TB/s"

// Ops that repeat are written once, as in "MUL_MAT x3".
Text ops_text(const Tally *step);

// As in "81% of bandwidth", for whichever limit is nearer.
Text limit_text(const Summary *summary, const Tally *tally);

// The text, after the device's name if there are several.
Text on_device(const Summary *summary, size_t device, const char *text);
