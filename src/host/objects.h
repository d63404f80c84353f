// The objects that Kiln hands to the host.
#pragma once

#include "host/abi.h"
#include "runtime/stream.h"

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

// The device buffer that holds the tensor. NULL if that is someone else's, pinned or empty.
Buffer *buffer_of(const HostTensor *tensor);
u64 offset_of(const HostTensor *tensor);

// Copies between tensors of one device. False, with nothing done, for any others.
bool copy_tensor(Queue *queue, const Heap *heap, const HostTensor *from, HostTensor *to);

void init_device(HostDevice *object, Device *device, Table *registry);
void *create_backend(HostDevice *owner, const char *parameters);

// Unregisters stock GPU backends whose cards Kiln serves.
void take_over(void *own_registry);
