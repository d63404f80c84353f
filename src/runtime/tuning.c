#include "runtime/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver/tier.h"
#include "jit/disk_cache.h"

static Hash key_of(const Adapter *a) {
    char text[512] = "";
    snprintf(text, sizeof text, "tuning " KILN_VERSION ", %s, %s %s, %u units, %s", a->name, a->driver->name,
             a->driver_version, a->units, tier_name(tier_of(a)));
    return hash_bytes(text, strlen(text), 0);
}

Crowd default_crowd(const Adapter *adapter) { return (Crowd){4, adapter->is_cpu ? 1 : MOST_CROWD_WARPS}; }

Crowd tuned_crowd(const Adapter *adapter) {
    Crowd crowd = default_crowd(adapter);
    Binary saved = {};
    if (disk_cache_read(key_of(adapter), &saved) && saved.size == sizeof crowd)
        memcpy(&crowd, saved.bytes, sizeof crowd);
    free(saved.bytes);
    return crowd;
}

bool save_crowd(const Adapter *adapter, Crowd crowd) {
    disk_cache_write(key_of(adapter), (Binary){&crowd, sizeof crowd});
    const Crowd saved = tuned_crowd(adapter);
    return !memcmp(&saved, &crowd, sizeof crowd);
}
