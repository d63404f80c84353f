// The linker sends Kiln's calls of the __wrap_ functions here. Each device then gets a driver table that counts.
#include "injector.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "jit/disk_cache.h"
#include "runtime/devices.h"

// NOLINTBEGIN(bugprone-reserved-identifier)
void __real_heap_init(Heap *heap, Adapter *adapter);
void *__real_allocate_zeroed(size_t count, size_t size);
bool __real_reserve_items(void *items, size_t *capacity, size_t count, size_t size);
bool __real_disk_cache_read(Hash key, Binary *binary);

static const Driver *real; // of every device
static Driver faulty;

static atomic_bool armed;
static FaultKind kind;
static atomic_long calls_left, live;
static _Atomic(const char *) first_failure;

static bool strikes(const char *call, bool on_host) {
    if (!armed || on_host != (kind == FAULT_HOST)) return false;
    const long left = calls_left--;
    if (left == 0) first_failure = call;
    return kind == FAULT_ONWARDS || kind == FAULT_SILENT ? left <= 0 : left == 0;
}

#define FAILS strikes(__func__, false)
#define ENQUEUE(call) (FAILS ? kind == FAULT_SILENT : real->call)

static bool counted(bool exists) {
    live += exists;
    return exists;
}

void *__wrap_allocate_zeroed(size_t count, size_t size) {
    return strikes("a host allocation", true) ? nullptr : __real_allocate_zeroed(count, size);
}

bool __wrap_reserve_items(void *items, size_t *capacity, size_t count, size_t size) {
    return !(count > *capacity && strikes("a growing list", true)) &&
           __real_reserve_items(items, capacity, count, size);
}

static bool open_device(Adapter *adapter) { return !FAILS && real->open(adapter); }

// Waits still wait, since the host may free memory that earlier work uses.
static bool drain(Adapter *adapter) { return real->drain(adapter) && !FAILS; }
static bool finish(Queue *queue) { return real->finish(queue) && !FAILS; }
static bool finish_event(Event *event) { return real->finish_event(event) && !FAILS; }

static bool allocate(Adapter *adapter, u64 size, bool pinned, Memory *memory) {
    if (FAILS || !counted(real->allocate(adapter, size, pinned, memory))) return false;
    if (!armed || pinned) return true;

    // New memory may hold anything.
    Queue *queue = real->create_queue(adapter);
    if (queue && real->fill(queue, memory, 0, 0x5a, size)) real->finish(queue);
    if (queue) real->destroy_queue(queue);
    return true;
}

static Queue *create_queue(Adapter *adapter) {
    Queue *queue = FAILS ? nullptr : real->create_queue(adapter);
    return counted(queue) ? queue : nullptr;
}

static Event *create_event(Adapter *adapter) {
    Event *event = FAILS ? nullptr : real->create_event(adapter);
    return counted(event) ? event : nullptr;
}

static Recording *record(Queue *queue, const Launch *launches, size_t count, bool timed) {
    Recording *recording = FAILS && kind != FAULT_SILENT ? nullptr : real->record(queue, launches, count, timed);
    return counted(recording) ? recording : nullptr;
}

static void release(Adapter *adapter, Memory *memory) {
    live--;
    real->release(adapter, memory);
}
static void destroy_queue(Queue *queue) {
    live--;
    real->destroy_queue(queue);
}
static void destroy_event(Event *event) {
    live--;
    real->destroy_event(event);
}
static void discard(Recording *recording) {
    live--;
    real->discard(recording);
}

static bool write_memory(Queue *queue, const Memory *memory, u64 offset, const void *data, u64 size, bool lasting) {
    return ENQUEUE(write(queue, memory, offset, data, size, lasting));
}
static bool read_memory(Queue *queue, const Memory *memory, u64 offset, void *data, u64 size) {
    return ENQUEUE(read(queue, memory, offset, data, size));
}
static bool copy(Queue *queue, const Memory *to, u64 to_offset, const Memory *from, u64 from_offset, u64 size) {
    return ENQUEUE(copy(queue, to, to_offset, from, from_offset, size));
}
static bool fill(Queue *queue, const Memory *memory, u64 offset, u8 value, u64 size) {
    return ENQUEUE(fill(queue, memory, offset, value, size));
}
static bool record_event(Queue *queue, Event *event) {
    return (!FAILS || kind == FAULT_SILENT) && real->record_event(queue, event);
}
static bool wait_for_event(Queue *queue, Event *event) { return ENQUEUE(wait_for_event(queue, event)); }
static bool amend(Recording *recording, size_t index, const Launch *l) { return ENQUEUE(amend(recording, index, l)); }
static bool replay(Recording *recording) { return ENQUEUE(replay(recording)); }

static bool launch(Queue *queue, const Launch *launches, size_t count) {
    bool ok = true;
    for (size_t i = 0; ok && armed && i < count; i++)
        ok = FAILS ? kind == FAULT_SILENT : real->launch(queue, &launches[i], 1);
    return armed ? ok : real->launch(queue, launches, count);
}

// Every armed run asks the driver to compile, and the driver's stand-in looks in the disk cache.
bool __wrap_disk_cache_read(Hash key, Binary *binary) { return !armed && __real_disk_cache_read(key, binary); }

static bool compile(Adapter *adapter, const char *name, const char *source, Binary *binary) {
    return !FAILS && ((armed && __real_disk_cache_read(hash_bytes(source, strlen(source), 0), binary)) ||
                      real->compile(adapter, name, source, binary));
}

// Programs are never unloaded, so each is loaded only once for all the runs.
static bool load(Adapter *adapter, Binary binary, Program *program) {
    static Mutex mutex = MUTEX_INITIALIZER;
    static struct {
        Hash key;
        Program program;
    } loaded[256];
    static size_t count;
    if (!armed) return real->load(adapter, binary, program);
    if (FAILS) return false;
    const Hash key = hash_bytes(binary.bytes, binary.size, (uintptr_t)adapter->state);
    os_lock(&mutex);
    size_t i = 0;
    while (i < count && !same_hash(loaded[i].key, key)) i++;
    if (i < count) *program = loaded[i].program;
    else if (count < COUNT_OF(loaded) && real->load(adapter, binary, program))
        loaded[count].key = key, loaded[count++].program = *program;
    const bool ok = i < count;
    os_unlock(&mutex);
    return ok;
}

void __wrap_heap_init(Heap *heap, Adapter *adapter) {
    if (!real) {
        faulty = *(real = adapter->driver);
        faulty.open = open_device, faulty.drain = drain, faulty.allocate = allocate, faulty.release = release;
        faulty.create_queue = create_queue, faulty.destroy_queue = destroy_queue, faulty.finish = finish;
        faulty.write = write_memory, faulty.read = read_memory, faulty.copy = copy, faulty.fill = fill;
        faulty.create_event = create_event, faulty.destroy_event = destroy_event, faulty.record_event = record_event;
        faulty.wait_for_event = wait_for_event, faulty.finish_event = finish_event;
        faulty.compile = compile, faulty.load = load, faulty.launch = launch;
        faulty.record = record, faulty.amend = amend, faulty.replay = replay, faulty.discard = discard;
    }
    if (adapter->driver == real) adapter->driver = &faulty;
    __real_heap_init(heap, adapter);
}
// NOLINTEND(bugprone-reserved-identifier)

static void renew_devices() {
    for (size_t i = 0; i < device_count(); i++) {
        Heap *heap = &device_at(i)->heap;
        if (heap->transfers) heap->driver->destroy_queue(heap->transfers);
        tdestroy(heap->jit.entries, free);
        free(heap->jit.pending.items);
        Uploader *uploader = heap->uploader; // lasts as long as the process
        __real_heap_init(heap, heap->adapter);
        heap->uploader = uploader;
    }
}

static void arm(FaultKind chosen, long calls) {
    renew_devices();
    kind = chosen;
    calls_left = calls;
    first_failure = nullptr;
    armed = true;
}

static const char *disarm() {
    armed = false;
    renew_devices();
    return first_failure;
}

static long live_objects() { return live; }

[[gnu::visibility("default")]] const Injector kiln_injector = {arm, disarm, live_objects};
