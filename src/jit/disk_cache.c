#include "jit/disk_cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/os.h"
#include "base/settings.h"

#define ENTRY_SUFFIX ".kiln-kernel" // the folder may be the user's own, so nothing else in it is deleted

static bool entry_path(Hash key, char *path, size_t size) {
    const char *folder = settings()->cache;
    return folder &&
           (size_t)snprintf(path, size, "%s/%016" PRIx64 "%016" PRIx64 ENTRY_SUFFIX, folder, key.high, key.low) < size;
}

bool disk_cache_read(Hash key, Binary *binary) {
    char path[4096];
    size_t size = 0;
    char *entry = entry_path(key, path, sizeof path) ? os_read_file(path, &size) : NULL;
    if (entry && size > sizeof(Hash)) {
        const Hash checksum = hash_bytes(entry, size - sizeof checksum, key.low);
        if (!memcmp(entry + size - sizeof checksum, &checksum, sizeof checksum)) {
            *binary = (Binary){entry, size - sizeof checksum};
            return true;
        }
    }
    free(entry);
    return false;
}

FolderUse disk_cache_trim(u64 most_bytes) { return os_trim_folder(settings()->cache, "*" ENTRY_SUFFIX, most_bytes); }

// A process trims the cache once, before its first write.
void disk_cache_write(Hash key, Binary binary) {
    static atomic_flag warned = ATOMIC_FLAG_INIT, trimmed = ATOMIC_FLAG_INIT;
    const char *folder = settings()->cache;
    char path[4096];
    char *entry = entry_path(key, path, sizeof path) ? allocate_zeroed(binary.size + sizeof(Hash), 1) : NULL;
    if (!entry) return;
    if (!atomic_flag_test_and_set(&trimmed)) disk_cache_trim(DISK_CACHE_BYTES);
    const Hash checksum = hash_bytes(binary.bytes, binary.size, key.low);
    memcpy(entry, binary.bytes, binary.size);
    memcpy(entry + binary.size, &checksum, sizeof checksum);
    if (!(os_make_folder(folder) && os_replace_file(path, entry, binary.size + sizeof checksum)) &&
        !atomic_flag_test_and_set(&warned))
        log_line(LOG_WARNING,
                 "cannot write the kernel cache in %s (%s), so each start compiles again; set GGML_KILN_CACHE to a "
                 "writable folder",
                 folder, strerror(errno));
    free(entry);
}
