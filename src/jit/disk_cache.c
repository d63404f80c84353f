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
#define LARGEST_ENTRY MIB(64)
#define TRIM_INTERVAL MIB(16) // of bytes written

static bool entry_path(Hash key, char *path, size_t size) {
    const char *folder = settings()->cache;
    return folder &&
           (size_t)snprintf(path, size, "%s/%016" PRIx64 "%016" PRIx64 ENTRY_SUFFIX, folder, key.high, key.low) < size;
}

// An entry is code that will run, and anyone can compute a checksum, so only the user's own are trusted.
bool disk_cache_read(Hash key, Binary *binary) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    char path[4096];
    size_t size = 0;
    if (!entry_path(key, path, sizeof path)) return false;
    char *entry = os_read_private_file(path, LARGEST_ENTRY, &size);
    if (!entry && errno == EPERM && !atomic_flag_test_and_set(&warned))
        log_line(LOG_WARNING,
                 "other users can write to kernels in %s, so those are compiled again; set GGML_KILN_CACHE to a folder "
                 "of your own",
                 settings()->cache);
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

// The pattern also takes the unfinished entries of processes that were killed.
FolderUse disk_cache_trim(u64 most_bytes) {
    return os_trim_folder(settings()->cache, "*" ENTRY_SUFFIX "*", most_bytes);
}

// A process trims the cache before its first write, and now and then after that.
void disk_cache_write(Hash key, Binary binary) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    static _Atomic u64 written;
    const char *folder = settings()->cache;
    char path[4096];
    char *entry = entry_path(key, path, sizeof path) ? allocate_zeroed(binary.size + sizeof(Hash), 1) : nullptr;
    if (!entry) return;
    const u64 before = atomic_fetch_add(&written, binary.size);
    if (!before || before / TRIM_INTERVAL != (before + binary.size) / TRIM_INTERVAL)
        disk_cache_trim(DISK_CACHE_BYTES - TRIM_INTERVAL);
    const Hash checksum = hash_bytes(binary.bytes, binary.size, key.low);
    memcpy(entry, binary.bytes, binary.size);
    memcpy(entry + binary.size, &checksum, sizeof checksum);
    if (!(os_make_folder(folder) && os_replace_file(path, entry, binary.size + sizeof checksum)) &&
        !atomic_flag_test_and_set(&warned))
        log_line(LOG_WARNING,
                 "cannot write the kernel cache in %s (%s), so each start compiles again; set GGML_KILN_CACHE to a "
                 "writable folder with room",
                 folder, strerror(errno));
    free(entry);
}
