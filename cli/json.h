// What the commands add to Jansson.
#pragma once

#include <jansson.h>

#include "base/types.h"

// Prints the value on standard output, and releases it. A nullptr value is a failure, and is logged.
bool print_json(json_t *value);
