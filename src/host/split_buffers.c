// The buffer type of llama.cpp's `-sm row`: each tensor's rows are dealt to the devices, in the shares of `-ts`.
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "host/objects.h"
#include "host/observe.h"

typedef struct {
    Table table;
    HostDevice *home;
    char name[32];            // llama.cpp tells types apart by it
    double ends[MAX_DEVICES]; // of each device's share, from 0 to 1
} SplitType;

// Slices are placed one after another in slabs, each as large as the device's share of what is still to come.
typedef struct {
    const SplitType *type;
    u64 unplaced;
    struct {
        LIST(Buffer *) slabs;
        u64 used, size; // of the last
    } on[MAX_DEVICES];
    LIST(SplitMatrix *) matrices;
} SplitBuffer;

atomic_int split_buffer_count;

static const HostTensor *whole(const HostTensor *tensor) { return tensor->view_of ? tensor->view_of : tensor; }

static void free_split(void *host_buffer) {
    SplitBuffer *b = context_of(host_buffer);
    for (size_t d = 0; d < MAX_DEVICES; d++) {
        for (size_t i = 0; i < b->on[d].slabs.count; i++) buffer_destroy(b->on[d].slabs.items[i]);
        free(b->on[d].slabs.items);
    }
    for (size_t i = 0; i < b->matrices.count; i++) free(b->matrices.items[i]);
    free(b->matrices.items), free(b);
    split_buffer_count--;
}

static bool place_slice(SplitBuffer *b, size_t d, u64 bytes, Slice *slice) {
    typeof(*b->on) *on = &b->on[d];
    if (on->used + bytes > on->size) {
        const double share = b->type->ends[d] - (d ? b->type->ends[d - 1] : 0);
        const u64 size = larger(bytes, smaller((u64)(share * (double)b->unplaced), largest_buffer(device_at(d))));
        Buffer *slab =
            RESERVE(on->slabs, on->slabs.count + 1) ? buffer_create(&device_at(d)->heap, size, false) : nullptr;
        if (!slab) return false;
        slab->use = USE_WEIGHTS;
        on->slabs.items[on->slabs.count++] = slab, on->used = 0, on->size = size;
    }
    slice->buffer = on->slabs.items[on->slabs.count - 1], slice->offset = on->used;
    on->used += round_up(bytes, BUFFER_ALIGNMENT);
    return true;
}

// Slices are whole bands, so that they can be repacked.
static i32 place_tensor(void *host_buffer, HostTensor *tensor) {
    SplitBuffer *b = context_of(host_buffer);
    const u64 bytes = host.ggml.nbytes(tensor);
    if (tensor->view_of || !bytes) return HOST_STATUS_SUCCESS;
    SplitMatrix *matrix = RESERVE(b->matrices, b->matrices.count + 1) ? NEW(SplitMatrix) : nullptr;
    if (!matrix) return HOST_STATUS_NO_MEMORY;
    tensor->extra = b->matrices.items[b->matrices.count++] = matrix;
    const u64 rows = bytes / tensor->stride[1], bands = divide_up(rows, BAND_ROWS);
    for (u64 d = 0, first = 0; d < device_count(); first += matrix->slices[d++].rows) {
        const u64 end = smaller((u64)(b->type->ends[d] * (double)bands + 0.5) * BAND_ROWS, rows);
        matrix->slices[d] = (Slice){.first_row = first, .rows = end - first};
        if (end > first && !place_slice(b, d, (end - first) * tensor->stride[1], &matrix->slices[d]))
            return HOST_STATUS_NO_MEMORY;
    }
    b->unplaced -= smaller(bytes, b->unplaced);
    return HOST_STATUS_SUCCESS;
}

// Writes from `source`, or else reads into `target`.
static void transfer(const HostTensor *tensor, const char *source, char *target, u64 offset, u64 size) {
    const SplitMatrix *matrix = whole(tensor)->extra;
    const u64 row_bytes = whole(tensor)->stride[1], from = tensor->view_offset + offset;
    for (const Slice *s = matrix->slices; s < matrix->slices + device_count(); s++) {
        const u64 start = larger(from, s->first_row * row_bytes),
                  end = smaller(from + size, (s->first_row + s->rows) * row_bytes);
        if (start >= end) continue;
        const u64 at = s->offset + start - s->first_row * row_bytes;
        OBSERVE_COPY(s->buffer->heap, source ? "write" : "read", tensor, end - start);
        if (source) buffer_write(s->buffer, nullptr, at, source + (start - from), end - start);
        else read_or_spoil(s->buffer, at, target + (start - from), end - start);
    }
}

static void write_split(void *, HostTensor *tensor, const void *data, size_t offset, size_t size) {
    transfer(tensor, data, nullptr, offset, size);
}

static void read_split(void *, const HostTensor *tensor, void *data, size_t offset, size_t size) {
    transfer(tensor, nullptr, data, offset, size);
}

static void clear_split(void *host_buffer, u8 value) {
    SplitBuffer *b = context_of(host_buffer);
    for (size_t d = 0; d < MAX_DEVICES; d++)
        for (size_t i = 0; i < b->on[d].slabs.count; i++)
            buffer_fill(b->on[d].slabs.items[i], 0, value, b->on[d].slabs.items[i]->memory.size);
}

static void *allocate_split(SplitType *type, size_t size) {
    SplitBuffer *b = NEW(SplitBuffer);
    if (!b) return nullptr;
    b->type = type, b->unplaced = size;
    split_buffer_count++;
    Table table = {};
    SET_SLOT(table, BUFFER_FREE, free_split);
    SET_SLOT(table, BUFFER_BASE, fictitious_base);
    SET_SLOT(table, BUFFER_PLACE, place_tensor);
    SET_SLOT(table, BUFFER_WRITE, write_split);
    SET_SLOT(table, BUFFER_READ, read_split);
    SET_SLOT(table, BUFFER_CLEAR, clear_split);
    return host.ggml.backend_buffer_init(type, table, b, size);
}

static const char *split_name(SplitType *type) { return type->name; }
static size_t split_alignment() { return BUFFER_ALIGNMENT; }

HostDevice *home_of_split_type(void *type) {
    return ((Table *)type)->words[host.slots[TYPE_ALLOCATE]] == (void *)allocate_split ? ((SplitType *)type)->home
                                                                                       : nullptr;
}

// By its buffer's type, since hosts also ask about tensors in empty buffers.
bool is_split(const HostTensor *tensor) {
    void **host_buffer = tensor ? whole(tensor)->buffer : nullptr;
    return host_buffer && home_of_split_type(host_buffer[host.buffer_type_word]);
}

// By default the shares go by memory, among devices of the home's kind.
static bool find_shares(HostDevice *home, const float *shares, double *ends) {
    double sum = 0;
    for (size_t d = 0; shares && d < device_count(); d++) ends[d] = sum += shares[d] > 0 ? shares[d] : 0;
    for (size_t d = 0, by_memory = sum == 0; by_memory && d < device_count(); d++)
        ends[d] = sum += is_card(device_at(d)) == is_card(home->device) ? (double)device_at(d)->adapter.memory : 0;
    size_t holders = 0;
    for (size_t d = 0; d < device_count(); d++) holders += (ends[d] /= sum) > (d ? ends[d - 1] : 0);
    return holders > 1;
}

void *split_type(HostDevice *home, const float *shares) {
    static Mutex mutex = MUTEX_INITIALIZER;
    static LIST(SplitType *) types; // hosts compare them by address, and never free them
    SplitType wanted = {.home = home}, *type = nullptr;
    if (!find_shares(home, shares, wanted.ends)) return nullptr;
    snprintf(wanted.name, sizeof wanted.name, "%s_Split", home->device->name);
    SET_SLOT(wanted.table, TYPE_NAME, split_name);
    SET_SLOT(wanted.table, TYPE_ALLOCATE, allocate_split);
    SET_SLOT(wanted.table, TYPE_ALIGNMENT, split_alignment);
    SET_SLOT(wanted.table, TYPE_DEVICE, home);
    os_lock(&mutex);
    for (size_t i = 0; i < types.count; i++)
        if (same_hash(hash_bytes(types.items[i], sizeof wanted, 0), hash_bytes(&wanted, sizeof wanted, 0)))
            type = types.items[i];
    if (!type && RESERVE(types, types.count + 1) && (type = NEW(SplitType)))
        *(types.items[types.count++] = type) = wanted;
    os_unlock(&mutex);
    return type;
}
