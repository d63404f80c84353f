#include "json.h"

#include "base/log.h"

bool print_json(json_t *value) {
    if (!value) return log_error("cannot write JSON: memory ran out, or a name is not UTF-8; leave out --json");
    const bool printed = !json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) && puts("") >= 0;
    json_decref(value);
    return printed;
}
