// Compiled kernels on disk. An entry is a binary and then its checksum; a damaged one counts as absent.
#pragma once

#include "base/hash.h"
#include "base/os.h"
#include "driver/driver.h"

#define DISK_CACHE_BYTES MIB(512)

// The caller frees the binary's bytes.
bool disk_cache_read(Hash key, Binary *binary);
void disk_cache_write(Hash key, Binary binary);

// Deletes the entries that were read longest ago, until the rest fit. There must be a folder.
FolderUse disk_cache_trim(u64 most_bytes);
