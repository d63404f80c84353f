// The input is a kernel's binary, a damage to its entry, and then the whole entry.
#include "fuzz.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "base/settings.h"
#include "jit/disk_cache.h"

static const Hash KEY = {1, 2};

// Whatever is in the file, a read gives the binary that was written or nothing.
static bool reads_back(const u8 *data, size_t size) {
    Binary binary = {};
    const bool found = disk_cache_read(KEY, &binary);
    require(!found || (binary.size == size && !memcmp(binary.bytes, data, size)));
    free(binary.bytes);
    return found;
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size) {
    if (size < 3) return 0;
    begin_input();
    disk_cache_write(KEY, (Binary){(void *)data, size});
    require(reads_back(data, size));

    char pattern[4096];
    glob_t files;
    snprintf(pattern, sizeof pattern, "%s/*", settings()->cache);
    require(!glob(pattern, 0, nullptr, &files) && files.gl_pathc == 1);
    size_t entry_size;
    u8 *entry = os_read_file(files.gl_pathv[0], &entry_size);
    require(entry);
    const size_t place = (size_t)(data[0] << 8 | data[1]) % entry_size;
    require(os_replace_file(files.gl_pathv[0], entry, place) && !reads_back(data, size));
    entry[place] ^= data[2] | 1;
    require(os_replace_file(files.gl_pathv[0], entry, entry_size) && !reads_back(data, size));
    require(os_replace_file(files.gl_pathv[0], data, size));
    reads_back(data, size - sizeof(Hash)); // the fuzzer can learn a right checksum
    free(entry);
    globfree(&files);
    return 0;
}
