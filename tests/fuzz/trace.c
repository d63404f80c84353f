// The input is a trace, which goes through all of `kiln report`.
#include "fuzz.h"

#include "report/page.h"

static void write_report(const Summary *summary) {
    static FILE *nowhere;
    ReportTable tables[TABLE_COUNT] = {};
    require((nowhere || (nowhere = fopen("/dev/null", "w"))) && fill_tables(summary, tables));
    write_page(nowhere, "trace", summary, tables);
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        print_table(nowhere, &tables[i]);
        free(tables[i].rows.items);
    }
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size) {
    begin_input();
    FILE *file = size ? fmemopen((void *)data, size, "r") : nullptr;
    if (!file) return 0;
    Summary *summary = summarize(file, "trace");
    fclose(file);
    require(errors_logged == !summary);
    if (summary) write_report(summary), summary_free(summary);
    return 0;
}
