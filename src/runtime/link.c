#include "runtime/link.h"

#include "base/log.h"

#define LARGEST_RELAY MIB(64)

bool port_open(Port *port, Device *device) {
    *port = (Port){.device = device, .stream = stream_create(device)};
    if (port->stream && (port->event = device->heap.driver->create_event(&device->adapter))) return true;
    port_close(port);
    return false;
}

void port_close(Port *port) {
    if (!port->stream) return;
    stream_destroy(port->stream);
    if (port->event) port->device->heap.driver->destroy_event(port->event);
    if (port->relay) buffer_destroy(port->relay);
    *port = (Port){};
}

bool port_failed(const Port *port) {
    bool failed = port->device->heap.failed;
    for (u32 rest = port->senders; rest; rest &= rest - 1)
        failed |= device_at((size_t)__builtin_ctz(rest))->heap.failed;
    return failed;
}

// Some boards offer a direct path that loses what is sent over it.
static bool path_is_sound(Heap *from, Heap *to) {
    u32 sent[1024], received[COUNT_OF(sent)] = {};
    for (u32 i = 0; i < COUNT_OF(sent); i++) sent[i] = (i + 1) * 0x9e3779b9u;
    Buffer *source = buffer_create(from, sizeof sent, false), *target = buffer_create(to, sizeof sent, false);
    const bool sound = source && target && buffer_write(source, nullptr, 0, sent, sizeof sent) &&
                       buffer_fill(target, 0, 0, sizeof sent) &&
                       buffer_copy(target, nullptr, 0, source, 0, sizeof sent) &&
                       buffer_read(target, nullptr, 0, received, sizeof sent) && !memcmp(sent, received, sizeof sent);
    if (source) buffer_destroy(source);
    if (target) buffer_destroy(target);
    return sound;
}

static bool has_direct_path(Device *from, Device *to) {
    static Mutex mutex = MUTEX_INITIALIZER;
    static struct {
        bool known, direct;
    } paths[MAX_DEVICES][MAX_DEVICES];
    const Driver *driver = from->heap.driver;
    if (from == to || driver != to->heap.driver || !driver->connect) return from == to;
    os_lock(&mutex);
    typeof(**paths) *path = &paths[from - device_at(0)][to - device_at(0)];
    if (!path->known) {
        const bool offered = driver->connect(&from->adapter, &to->adapter);
        path->known = true, path->direct = offered && path_is_sound(&from->heap, &to->heap);
        if (offered && !path->direct)
            log_line(LOG_WARNING,
                     "direct copies from %s to %s arrive damaged, so they go through host memory; check the board's "
                     "IOMMU and ACS settings",
                     from->name, to->name);
    }
    const bool direct = path->direct;
    os_unlock(&mutex);
    return direct;
}

static bool follow(Port *later, Port *earlier) {
    const Driver *driver = later->device->heap.driver;
    return later == earlier || (driver->record_event(stream_queue(earlier->stream), earlier->event) &&
                                driver->wait_for_event(stream_queue(later->stream), earlier->event));
}

static bool relay(Port *receiver, Buffer *to, u64 to_offset, Port *sender, Range from) {
    Heap *heap = to->heap;
    const u64 size = from.end - from.start;
    if (!heap->driver->finish_event(receiver->event)) return false; // it follows the relay's last use
    if (!buffer_reserve(&receiver->relay, heap, size, true)) return false;
    void *bytes = receiver->relay->memory.host;
    if (!buffer_read(from.buffer, stream_queue(sender->stream), from.start, bytes, size)) return false;
    stream_finish(sender->stream);
    Queue *queue = stream_queue(receiver->stream);
    return !from.buffer->heap->failed && buffer_write(to, queue, to_offset, bytes, size) &&
           heap->driver->record_event(queue, receiver->event);
}

bool port_copy(Port *receiver, Buffer *to, u64 to_offset, Port *sender, Range from) {
    bool ok = !port_failed(sender);
    receiver->senders |= sender->senders | 1u << (sender->device - device_at(0));
    if (from.start == from.end) return true;
    if (has_direct_path(sender->device, receiver->device))
        return heap_check(to->heap, ok && follow(sender, receiver) &&
                                        buffer_copy(to, stream_queue(sender->stream), to_offset, from.buffer,
                                                    from.start, from.end - from.start) &&
                                        follow(receiver, sender));
    for (u64 start = from.start; ok && start < from.end; start += LARGEST_RELAY)
        ok = relay(receiver, to, to_offset + start - from.start, sender,
                   (Range){from.buffer, start, smaller(start + LARGEST_RELAY, from.end)});
    return heap_check(to->heap, ok);
}
