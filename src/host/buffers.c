#include <stdlib.h>
#include <string.h>

#include "host/objects.h"
#include "host/observe.h"
#include "host/reads.h"

// Hosts only add offsets to a device buffer's base, so one fictitious address serves all.
#define BASE ((uintptr_t)1 << 16)

static Buffer *own_buffer(void *host_buffer) { return context_of(host_buffer); }
static void free_buffer(void *host_buffer) { buffer_destroy(context_of(host_buffer)); }

void *fictitious_base() {
    return (void *)BASE; // NOLINT(performance-no-int-to-ptr)
}

// The host changes a buffer's usage without saying so.
static Buffer *refreshed(void *host_buffer) {
    Buffer *buffer = context_of(host_buffer);
    const i32 usage = host.ggml.backend_buffer_get_usage(host_buffer);
    const BufferUse use = usage == HOST_USAGE_WEIGHTS   ? USE_WEIGHTS
                          : usage == HOST_USAGE_COMPUTE ? USE_ACTIVATIONS
                                                        : USE_ANY;
    if (buffer->use != use) buffer->use = use;
    return buffer;
}

static void device_write(void *host_buffer, HostTensor *tensor, const void *data, size_t offset, size_t size) {
    OBSERVE_COPY(own_buffer(host_buffer)->heap, "write", tensor, size);
    buffer_write(refreshed(host_buffer), nullptr, offset_of(tensor) + offset, data, size);
}

Buffer *buffer_of(const HostTensor *tensor) {
    Table *host_buffer = tensor->view_of ? tensor->view_of->buffer : tensor->buffer;
    return host_buffer && host_buffer->words[host.slots[BUFFER_WRITE]] == (void *)device_write ? refreshed(host_buffer)
                                                                                               : nullptr;
}

u64 offset_of(const HostTensor *tensor) { return (uintptr_t)tensor->data - BASE; }

static void device_fill(void *host_buffer, HostTensor *tensor, u8 value, size_t offset, size_t size) {
    OBSERVE_COPY(own_buffer(host_buffer)->heap, "fill", tensor, size);
    buffer_fill(context_of(host_buffer), offset_of(tensor) + offset, value, size);
}

void read_or_spoil(Buffer *buffer, u64 offset, void *data, u64 size) {
    if (!buffer_read(buffer, nullptr, offset, data, size) || buffer->heap->failed) spoil(data, size);
}

static void device_read(void *host_buffer, const HostTensor *tensor, void *data, size_t offset, size_t size) {
    OBSERVE_COPY(own_buffer(host_buffer)->heap, "read", tensor, size);
    read_or_spoil(own_buffer(host_buffer), offset_of(tensor) + offset, data, size);
}

// `-sm tensor` gives a device a piece of each row of a matrix. Gathered, they take one upload.
static void device_write_rows(void *host_buffer, HostTensor *tensor, const char *data, size_t offset, size_t size,
                              size_t rows, size_t stride, size_t data_stride) {
    char *gathered = stride == size ? allocate_zeroed(rows, size) : nullptr;
    for (size_t i = 0; i < rows; i++)
        if (gathered) memcpy(gathered + i * size, data + i * data_stride, size);
        else device_write(host_buffer, tensor, data + i * data_stride, offset + i * stride, size);
    if (gathered) device_write(host_buffer, tensor, gathered, offset, rows * size);
    free(gathered);
}

// Some hosts call this whenever the one above is present.
static void device_read_rows(void *host_buffer, const HostTensor *tensor, char *data, size_t offset, size_t size,
                             size_t rows, size_t stride, size_t data_stride) {
    for (size_t i = 0; i < rows; i++)
        device_read(host_buffer, tensor, data + i * data_stride, offset + i * stride, size);
}

// Between devices, the host copies through its own memory.
static bool device_copy(void *host_buffer, const HostTensor *from, HostTensor *to) {
    Buffer *source = buffer_of(from), *target = refreshed(host_buffer);
    if (!source || source->heap != target->heap) return false;
    const u64 size = host.ggml.nbytes(from);
    OBSERVE_COPY(target->heap, "copy", to, size);
    if (size) buffer_copy(target, nullptr, offset_of(to), source, offset_of(from), size);
    return true;
}

static void device_clear(void *host_buffer, u8 value) {
    Buffer *buffer = context_of(host_buffer);
    OBSERVE_COPY(buffer->heap, "clear", nullptr, buffer->memory.size);
    buffer_fill(buffer, 0, value, buffer->memory.size);
}

// No driver promises an alignment, and the host aborts without it.
static void *pinned_base(void *host_buffer) {
    char *start = own_buffer(host_buffer)->memory.host;
    return start + -(uintptr_t)start % BUFFER_ALIGNMENT;
}

static void pinned_fill(void *, HostTensor *tensor, u8 value, size_t offset, size_t size) {
    memset((char *)tensor->data + offset, value, size);
}

static void pinned_write(void *, HostTensor *tensor, const void *data, size_t offset, size_t size) {
    memcpy((char *)tensor->data + offset, data, size);
}

static void pinned_read(void *, const HostTensor *tensor, void *data, size_t offset, size_t size) {
    memcpy(data, (char *)tensor->data + offset, size);
}

static void pinned_clear(void *host_buffer, u8 value) {
    memset(own_buffer(host_buffer)->memory.host, value, own_buffer(host_buffer)->memory.size);
}

// Memory that cannot be pinned is only slower, so the host's own serves then.
static void *allocate_buffer(BufferType *type, size_t size) {
    Buffer *buffer =
        buffer_create(&type->device->heap, type->pinned ? larger(size, size + BUFFER_ALIGNMENT) : size, type->pinned);
    if (!buffer)
        return type->pinned ? host.ggml.backend_buft_alloc_buffer(host.ggml.backend_cpu_buffer_type(), size) : nullptr;
    Table table = {};
    SET_SLOT(table, BUFFER_FREE, free_buffer);
    SET_SLOT(table, BUFFER_BASE, type->pinned ? (void *)pinned_base : (void *)fictitious_base);
    SET_SLOT(table, BUFFER_FILL, type->pinned ? pinned_fill : device_fill);
    SET_SLOT(table, BUFFER_WRITE, type->pinned ? pinned_write : device_write);
    SET_SLOT(table, BUFFER_READ, type->pinned ? pinned_read : device_read);
    SET_SLOT(table, BUFFER_WRITE_ROWS, type->pinned ? nullptr : device_write_rows);
    SET_SLOT(table, BUFFER_READ_ROWS, type->pinned ? nullptr : device_read_rows);
    SET_SLOT(table, BUFFER_COPY, type->pinned ? nullptr : device_copy);
    SET_SLOT(table, BUFFER_CLEAR, type->pinned ? pinned_clear : device_clear);
    return host.ggml.backend_buffer_init(type, table, buffer, size);
}

static const char *type_name(BufferType *type) { return type->pinned ? "KILN_Host" : type->device->name; }
static size_t type_alignment() { return BUFFER_ALIGNMENT; }
static size_t type_largest(BufferType *type) { return largest_buffer(type->device); }
static bool type_is_host(BufferType *type) { return type->pinned; }

void init_buffer_type(BufferType *type, HostDevice *owner, bool pinned) {
    *type = (BufferType){.device = owner->device, .pinned = pinned};
    SET_SLOT(type->table, TYPE_NAME, type_name);
    SET_SLOT(type->table, TYPE_ALLOCATE, allocate_buffer);
    SET_SLOT(type->table, TYPE_ALIGNMENT, type_alignment);
    SET_SLOT(type->table, TYPE_LARGEST, type_largest);
    SET_SLOT(type->table, TYPE_IS_HOST, type_is_host);
    SET_SLOT(type->table, TYPE_DEVICE, owner);
}
