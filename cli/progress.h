// A bar on standard error, if that is a terminal.
#pragma once

#include "base/types.h"

void show_progress(size_t done, size_t total, const char *label);
void clear_progress();
