// Compiled kernels on disk. An entry is a binary and then its checksum; a damaged one counts as absent.
#pragma once

#include "base/hash.h"
#include "driver/driver.h"

// The caller frees the binary's bytes.
bool disk_cache_read(Hash key, Binary *binary);
void disk_cache_write(Hash key, Binary binary);
