#include "host/reads.h"

#include "base/alloc.h"
#include "base/os.h"

// A read, or an event's place among them.
typedef struct {
    const void *stream, *event;
    void *data;
    size_t size;
} Entry;

static Mutex mutex = MUTEX_INITIALIZER;
static LIST(Entry) entries;

// nullptr if it has none.
static Entry *last_entry_of(const void *key) {
    for (size_t i = entries.count; i-- > 0;)
        if (entries.items[i].stream == key || entries.items[i].event == key) return &entries.items[i];
    return nullptr;
}

static void settle_up_to(const Entry *last, bool failed) {
    if (!last) return;
    const void *stream = last->stream;
    size_t kept = 0;
    for (const Entry *entry = entries.items; entry < entries.items + entries.count; entry++) {
        if (entry > last || entry->stream != stream) entries.items[kept++] = *entry;
        else if (failed && entry->data) spoil(entry->data, entry->size);
    }
    entries.count = kept;
}

bool reads_add(const void *stream, void *data, size_t size) {
    os_lock(&mutex);
    const bool ok = APPEND(entries, ((Entry){stream, nullptr, data, size}));
    os_unlock(&mutex);
    return ok;
}

void reads_mark(const void *stream, const void *event) {
    os_lock(&mutex);
    Entry *old = last_entry_of(event);
    if (old) memmove(old, old + 1, (size_t)(entries.items + --entries.count - old) * sizeof *old);
    if (last_entry_of(stream) && !APPEND(entries, ((Entry){stream, event, nullptr, 0})))
        settle_up_to(last_entry_of(stream), false);
    os_unlock(&mutex);
}

void reads_settle(const void *stream_or_event, bool failed) {
    os_lock(&mutex);
    settle_up_to(last_entry_of(stream_or_event), failed);
    os_unlock(&mutex);
}

bool reads_precede(const void *event, const void *stream) {
    os_lock(&mutex);
    const Entry *mark = last_entry_of(event);
    const bool found = mark && mark->stream != stream;
    os_unlock(&mutex);
    return found;
}
