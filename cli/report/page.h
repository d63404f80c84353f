// The report as one web page, with no script and nothing to fetch.
#pragma once

#include "report/tables.h"

void write_page(FILE *out, const char *trace_name, const Summary *summary, const ReportTable tables[TABLE_COUNT]);
