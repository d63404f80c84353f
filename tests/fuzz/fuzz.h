// Each file here is a libFuzzer target for one of Kiln's parsers.
#pragma once

#include <stdlib.h>

#include "base/log.h"

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static inline void require(bool holds) {
    if (!holds) abort();
}

static size_t errors_logged;

static void count_errors(LogLevel level, const char *line) { errors_logged += level == LOG_ERROR && *line; }

static inline void begin_input() {
    log_set_sink(count_errors);
    errors_logged = 0;
}
