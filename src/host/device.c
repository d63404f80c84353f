#include <stdlib.h>

#include "host/objects.h"
#include "host/observe.h"
#include "host/reads.h"
#include "host/translate.h"

#define LEAST_OFFLOADED_TOKENS 32
#define LEAST_OFFLOADED_VALUES 65536 // more than one token's heads hold

static const char *device_name(HostDevice *object) { return object->device->name; }
static const char *device_description(HostDevice *object) { return object->device->adapter.name; }
static BufferType *memory_type(HostDevice *object) { return &object->memory; }
static BufferType *pinned_type(HostDevice *object) { return &object->pinned; }
static bool supports_type(HostDevice *object, void *type) {
    return type == &object->memory || home_of_split_type(type) == object;
}

static void device_memory(HostDevice *object, size_t *available, size_t *total) {
    *available = heap_free_memory(&object->device->heap);
    *total = object->device->adapter.memory;
}

static i32 device_type(HostDevice *object) {
    return is_card(object->device) ? HOST_DEVICE_GPU : HOST_DEVICE_INTEGRATED_GPU;
}

static void device_properties(HostDevice *object, HostDeviceProperties *properties) {
    const char *address = object->device->adapter.pci_address;
    *properties = (HostDeviceProperties){.name = device_name(object),
                                         .description = device_description(object),
                                         .type = device_type(object),
                                         .id = *address ? address : nullptr,
                                         .async = true,
                                         .host_buffer = true,
                                         .events = true,
                                         .mmap = true};
    device_memory(object, &properties->free_memory, &properties->memory);
}

static bool supports_op(HostDevice *object, const HostTensor *tensor) {
    const char *refusal = tensor_refusal(tensor);
    if (refusal) observe_refusal(&object->device->heap, tensor, refusal);
    return !refusal;
}

// Asked of ops whose weights are in host memory. A batch of tokens repays a matrix's copy. Gains and biases follow a
// batch too, which would otherwise go to the host and back for them.
static bool wants_op(HostDevice *, const HostTensor *tensor) {
    const char *op = host.ggml.op_name(tensor->op);
    const bool routed = !strcmp(op, "MUL_MAT_ID");
    const i64 *extent = tensor->extent, rows = extent[1] * extent[2] * extent[3];
    if (routed || !strcmp(op, "MUL_MAT")) return extent[routed ? 2 : 1] >= LEAST_OFFLOADED_TOKENS;
    return strcmp(op, "GET_ROWS") != 0 && rows >= LEAST_OFFLOADED_TOKENS && rows * extent[0] >= LEAST_OFFLOADED_VALUES;
}

static HostEvent *new_event(HostDevice *object) {
    Heap *heap = &object->device->heap;
    HostEvent *event = heap_open(heap) ? NEW(HostEvent) : nullptr;
    if (event && (event->context = heap->driver->create_event(heap->adapter))) {
        event->device = object;
        return event;
    }
    free(event);
    return nullptr;
}

static void free_event(HostDevice *object, HostEvent *event) {
    object->device->heap.driver->destroy_event(event->context);
    free(event);
}

static void finish_event(HostDevice *object, HostEvent *event) {
    Heap *heap = &object->device->heap;
    heap_check(heap, heap->driver->finish_event(event->context));
    reads_settle(event, heap->failed);
}

void init_device(HostDevice *object, Device *device, Table *registry) {
    object->device = device;
    init_buffer_type(&object->memory, object, false);
    init_buffer_type(&object->pinned, object, true);
    SET_SLOT(object->table, DEVICE_REGISTRY, registry);
    SET_SLOT(object->table, DEVICE_NAME, device_name);
    SET_SLOT(object->table, DEVICE_DESCRIPTION, device_description);
    SET_SLOT(object->table, DEVICE_MEMORY, device_memory);
    SET_SLOT(object->table, DEVICE_TYPE, device_type);
    SET_SLOT(object->table, DEVICE_PROPERTIES, device_properties);
    SET_SLOT(object->table, DEVICE_NEW_BACKEND, create_backend);
    SET_SLOT(object->table, DEVICE_BUFFER_TYPE, memory_type);
    SET_SLOT(object->table, DEVICE_PINNED_TYPE, pinned_type);
    SET_SLOT(object->table, DEVICE_SUPPORTS_OP, supports_op);
    SET_SLOT(object->table, DEVICE_SUPPORTS_TYPE, supports_type);
    SET_SLOT(object->table, DEVICE_WANTS_OP, wants_op);
    SET_SLOT(object->table, DEVICE_NEW_EVENT, new_event);
    SET_SLOT(object->table, DEVICE_FREE_EVENT, free_event);
    SET_SLOT(object->table, DEVICE_FINISH_EVENT, finish_event);
}
