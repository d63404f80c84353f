#include <inttypes.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "commands.h"
#include "jit/disk_cache.h"

enum { CLEAR };

static int show_cache(const Arguments *arguments) {
    const char *folder = settings()->cache;
    if (!folder) return !log_error("there is no kernel cache, since HOME is not set; set it, or GGML_KILN_CACHE");
    const FolderUse before = disk_cache_trim(UINT64_MAX),
                    after = arguments->options[CLEAR] ? disk_cache_trim(0) : before;
    if (after.error)
        return !log_error("cannot %s the kernel cache in %s (%s); set GGML_KILN_CACHE to a folder of your own",
                          before.error ? "read" : "clear", folder, strerror(after.error));
    printf("%s\n  %" PRIu64 " %s, %.1f of at most %.0f MiB%s\n", folder, before.files,
           before.files == 1 ? "entry" : "entries", (double)before.bytes / MIB(1), (double)DISK_CACHE_BYTES / MIB(1),
           arguments->options[CLEAR] ? ", now deleted" : "");
    return 0;
}

const Command CACHE_COMMAND = {
    .name = "cache",
    .summary = "Show or clear the cache of compiled kernels",
    .details = "GGML_KILN_CACHE names its folder. Clearing it is always safe, and leaves other files there alone.",
    .options = {[CLEAR] = {"clear", nullptr, "Delete every entry"}},
    .run = show_cache,
};
