#include "jit/jit.h"

#include <inttypes.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/os.h"
#include "driver/tier.h"
#include "jit/disk_cache.h"
#include "jit/sources.h"
#include "trace/trace.h"

struct JitEntry {
    Hash key; // first, so that a key can stand for an entry
    Variant variant;
    Program program;
    bool built;
    Hash verdict_key; // of a byte in the disk cache, which says how its trial went
    bool passed;
};

static int compare_keys(const void *a, const void *b) { return memcmp(a, b, sizeof(Hash)); }

const Program *jit_request(Jit *jit, const Variant *variant) {
    const Hash key =
        hash_bytes(variant, offsetof(Variant, constants) + variant->count * sizeof(Constant), tier_of(jit->adapter));
    JitEntry **known = tfind(&key, &jit->entries, compare_keys);
    if (known) return &(*known)->program;

    JitEntry *entry = NEW(JitEntry);
    if (!entry) return nullptr;
    *entry = (JitEntry){.key = key, .variant = *variant, .program.name = variant->kernel};
    if (RESERVE(jit->pending, jit->pending.count + 1) && tsearch(entry, &jit->entries, compare_keys)) {
        jit->pending.items[jit->pending.count++] = entry;
        return &entry->program;
    }
    free(entry);
    return nullptr;
}

// Names the device and its compiler too, so that the text alone decides the binary. The caller frees it.
static char *variant_source(const Adapter *adapter, const Variant *variant, size_t *size) {
    char *source = nullptr;
    FILE *out = open_memstream(&source, size);
    if (!out) return nullptr;
    const Constant device[] = {{"PTX", adapter->ptx},
                               {"AMD", adapter->amd},
                               {"SUBGROUPS", adapter->subgroups},
                               {"SUBGROUP_WIDTH", adapter->subgroup_width},
                               {"HALVES", adapter->halves},
                               {"MATRIX", adapter->matrix},
                               {"DEPENDENT_LAUNCH", adapter->dependent_launch},
                               {"BULK_COPY", adapter->bulk_copy},
                               {"CPU", adapter->is_cpu},
                               {"TRACE", kernels_stamp_times(adapter) && trace_is_on()}};
    fprintf(out, "// %s, %s %s.\n#define KERNEL_NAME %s\n", adapter->name, adapter->driver->name,
            adapter->driver_version, variant->kernel);
    for (size_t i = 0; i < COUNT_OF(device) + variant->count; i++) {
        const Constant *constant = i < COUNT_OF(device) ? &device[i] : &variant->constants[i - COUNT_OF(device)];
        fprintf(out, "#define %s %" PRIu64 "\n", constant->name, constant->value);
    }
    const bool written = write_kernel_source(out, variant);
    if (!fclose(out) && written) return source;
    free(source);
    return nullptr;
}

typedef struct {
    Jit *jit;
    atomic_bool failed; // the rest are dropped, since they would mostly repeat the message
    atomic_uint compiled;
} Batch;

static bool load_program(Batch *batch, const char *source, Hash key, Program *program) {
    Adapter *adapter = batch->jit->adapter;
    Binary binary = {};
    bool loaded = disk_cache_read(key, &binary) && adapter->driver->load(adapter, binary, program);
    free(binary.bytes);
    if (loaded) return true;

    binary = (Binary){};
    batch->compiled++;
    if (adapter->driver->compile(adapter, program->name, source, &binary)) {
        loaded = adapter->driver->load(adapter, binary, program);
        if (loaded) disk_cache_write(key, binary);
        else if (!atomic_exchange(&batch->failed, true))
            log_error("%s would not load the kernel %s; free some of its memory, or update its driver", adapter->name,
                      program->name);
    }
    free(binary.bytes);
    return loaded;
}

// False if the entry has failed a trial in an earlier process.
static bool recall_trial(const Adapter *adapter, JitEntry *entry, Hash source_key) {
    entry->verdict_key = hash_bytes(&source_key, sizeof source_key, tier_of(adapter));
    Binary verdict = {};
    if (!adapter->on_trial || tier_of(adapter) == TIER_BASELINE || !disk_cache_read(entry->verdict_key, &verdict))
        return true;
    entry->passed = *(u8 *)verdict.bytes;
    free(verdict.bytes);
    if (!entry->passed)
        log_line(LOG_WARNING,
                 "the kernel %s gave wrong results on %s in an earlier run; clear the kernel cache to try it again",
                 entry->program.name, adapter->name);
    return entry->passed;
}

static JitEntry *entry_of(const Program *program) {
    return (JitEntry *)((char *)program - offsetof(JitEntry, program));
}

bool jit_has_passed(const Program *program) { return entry_of(program)->passed; }

void jit_record_trial(const Program *program, bool passed, bool lasting) {
    JitEntry *entry = entry_of(program);
    entry->passed = passed;
    if (lasting) disk_cache_write(entry->verdict_key, (Binary){&passed, sizeof passed});
}

static void build_entry(void *context, size_t i) {
    Batch *batch = context;
    JitEntry *entry = batch->jit->pending.items[i];
    if (batch->failed) return;
    size_t size;
    char *source = variant_source(batch->jit->adapter, &entry->variant, &size);
    const Hash key = source ? hash_bytes(source, size, 0) : (Hash){};
    entry->built =
        source && recall_trial(batch->jit->adapter, entry, key) && load_program(batch, source, key, &entry->program);
    if (!entry->built) batch->failed = true;
    free(source);
}

bool jit_build(Jit *jit) {
    const size_t count = jit->pending.count;
    if (!count) return true;
    const double start = os_seconds();
    const u64 traced_start = trace_now();
    Batch batch = {jit, false, 0};
    os_in_parallel(count, build_entry, &batch);
    jit->pending.count = 0;
    for (size_t i = 0; i < count; i++) {
        JitEntry *entry = jit->pending.items[i];
        if (entry->built) continue;
        tdelete(entry, &jit->entries, compare_keys);
        free(entry);
    }
    char note[64];
    snprintf(note, sizeof note, "%zu kernels, %u of them compiled", count, (unsigned)batch.compiled);
    trace_span(TRACE_COMPILE, jit->adapter->label, traced_start, note);
    log_line(LOG_INFO, "%s, in %.2f s", note, os_seconds() - start);
    return !batch.failed;
}
