// The objects that Kiln hands to the host.
#pragma once

#include "host/abi.h"
#include "runtime/split.h"

#define BUFFER_ALIGNMENT 128

typedef struct {
    Table table;
    Device *device;
    bool pinned;
} BufferType;

typedef struct {
    Table table;
    Device *device;
    BufferType memory, pinned;
} HostDevice;

void init_buffer_type(BufferType *type, HostDevice *owner, bool pinned);

// The device buffer that holds the tensor. nullptr if that is someone else's, pinned or empty.
Buffer *buffer_of(const HostTensor *tensor);
u64 offset_of(const HostTensor *tensor);

static inline void *context_of(void *host_buffer) { return ((void **)host_buffer)[host.buffer_type_word + 1]; }
static inline u64 largest_buffer(const Device *device) { return device->adapter.largest_allocation - KIB(4); }
void *fictitious_base();

// The host's call cannot fail, so a failure leaves NaNs rather than stale numbers.
void read_or_spoil(Buffer *buffer, u64 offset, void *data, u64 size);

// nullptr if fewer than two devices would have a share. A tensor of this type has a SplitMatrix as its `extra`.
void *split_type(HostDevice *home, const float *shares);
HostDevice *home_of_split_type(void *type); // nullptr for any other type
bool is_split(const HostTensor *tensor);
extern atomic_int split_buffer_count;

// A CPU device was asked for by name, and hosts give layers only to GPUs.
static inline bool is_card(const Device *device) { return !device->adapter.is_integrated || device->adapter.is_cpu; }

void init_device(HostDevice *object, Device *device, Table *registry);
void *create_backend(HostDevice *owner, const char *parameters);

// Unregisters stock GPU backends whose cards Kiln serves.
void take_over(void *own_registry);
