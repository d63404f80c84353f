// Upstream inserts entries in the middle of its tables without changing a version number, so the layout is measured.
// A table of distinct stubs is handed to each of the host's own wrappers: the stub that it calls or returns is the
// entry.
#include <string.h>

#include "host/abi.h"

#define PROBE_SIZE 4096
#define OLD_GRAPH_BYTES offsetof(HostGraph, uid)

static int called;
static const void *second_argument;

// A result that is a valid pointer, size and truth.
static uintptr_t note_call(int index, const void *second) {
    static u64 harmless[8];
    if (called < 0) called = index, second_argument = second;
    return (uintptr_t)harmless | 1;
}

#define EIGHT(ROW, n) ROW(n##0) ROW(n##1) ROW(n##2) ROW(n##3) ROW(n##4) ROW(n##5) ROW(n##6) ROW(n##7)
#define IN_OCTAL(ROW) EIGHT(ROW, 00) EIGHT(ROW, 01) EIGHT(ROW, 02) EIGHT(ROW, 03)
#define STUB(n)                                                                                                        \
    static uintptr_t stub_##n(const void *, const void *second) { return note_call(n, second); }
#define STUB_ADDRESS(n) (void *)stub_##n,
IN_OCTAL(STUB)
static Table stubs = {{IN_OCTAL(STUB_ADDRESS)}};

typedef struct {
    void *buffer;
    HostTensor *tensor, *other;
    HostGraph *graph;
} Props;

// Wrappers take only pointers and integers, so one type calls them all.
typedef uintptr_t Word;
typedef void *(*Wrapper)(Word, Word, Word, Word, Word, Word, Word);
#define CALL_WITH(a, b, c, d, ...) wrapper((Word)(a), (Word)(b), (Word)(c), (Word)(d), __VA_ARGS__)

static void *call_wrapper(Slot slot, Wrapper wrapper, const Props *props) {
    u64 out[32] = {};
    HostEvent event = {&stubs, nullptr};
    switch (slot) {
    case TYPE_ALLOCATE: return CALL_WITH(&stubs, 4, 0, 0, 0, 0, 0);
    case DEVICE_FREE_EVENT:
    case DEVICE_FINISH_EVENT:
    case BACKEND_RECORD_EVENT: return CALL_WITH(&event, &stubs, 0, 0, 0, 0, 0);
    case BACKEND_WAIT_FOR_EVENT: return CALL_WITH(&stubs, &event, 0, 0, 0, 0, 0);
    case BACKEND_WRITE:
    case BACKEND_READ: return CALL_WITH(&stubs, props->tensor, out, 0, 4, 0, 0);
    case BACKEND_COPY: return CALL_WITH(&stubs, &stubs, props->tensor, props->other, 0, 0, 0);
    case BACKEND_COMPUTE: return CALL_WITH(&stubs, props->graph, 0, 0, 0, 0, 0);
    case DEVICE_WANTS_OP:
    case DEVICE_SUPPORTS_OP: return CALL_WITH(&stubs, props->tensor, 0, 0, 0, 0, 0);
    case BUFFER_PLACE: return CALL_WITH(props->buffer, props->tensor, 0, 0, 0, 0, 0);
    case BUFFER_FILL:
    case BUFFER_WRITE:
    case BUFFER_READ:
    case BUFFER_WRITE_ROWS:
    case BUFFER_READ_ROWS: return CALL_WITH(props->tensor, out, 0, 4, 2, 4, 4);
    case BUFFER_COPY: return CALL_WITH(props->tensor, props->other, 0, 0, 0, 0, 0);
    default: return CALL_WITH(slot >= BUFFER_BASE ? props->buffer : &stubs, out, out + 16, 0, 0, 0, 0);
    }
}

// ggml means to replace these with entries that take lists of tensors, behind the same wrappers.
static bool takes_a_tensor(Slot slot) {
    return slot <= BUFFER_READ_ROWS || slot == BACKEND_WRITE || slot == BACKEND_READ ||
           (slot >= BUFFER_PLACE && slot <= BUFFER_COPY);
}

// An entry that the host lacks goes to the last word, which no host reads.
static const char *measure_slots(Symbols symbols, const Props *props) {
#define WRAPPER_NAME(name, function) #function,
    static const char *const WRAPPERS[SLOT_COUNT] = {NEWER_HOST_SLOTS(WRAPPER_NAME) HOST_SLOTS(WRAPPER_NAME)};
    for (Slot slot = 0; slot < SLOT_COUNT; slot++) {
        const Wrapper wrapper = (Wrapper)symbols.find(symbols.library, WRAPPERS[slot]);
        called = -1, second_argument = nullptr;
        const void *result = wrapper ? call_wrapper(slot, wrapper, props) : nullptr;
        for (int i = 0; called < 0 && i < TABLE_WORDS; i++)
            if (result == stubs.words[i]) called = i;
        const bool found = called >= 0 && (!takes_a_tensor(slot) || second_argument == props->tensor);
        if (!found && slot > BUFFER_READ_ROWS) return WRAPPERS[slot];
        host.slots[slot] = (u8)(found ? called : TABLE_WORDS - 1);
    }
    return nullptr;
}

// The host copies as much of the table as it has entries, and stores the type, the context and the size after it.
static void *measure_buffer() {
    void *type = host.ggml.backend_cpu_buffer_type(),
         **buffer = host.ggml.backend_buffer_init(type, stubs, &host, PROBE_SIZE);
    u8 word = 0;
    while (word < TABLE_WORDS && buffer[word] == stubs.words[word]) word++;
    host.buffer_type_word = word;
    return buffer[word] == type && buffer[word + 1] == &host && (uintptr_t)buffer[word + 2] == PROBE_SIZE ? buffer
                                                                                                          : nullptr;
}

// The struct may grow at its end. If it has grown, one of the host's own devices must show that nothing moved.
static bool knows_properties() {
    RoomyProperties sample;
    memset(&sample, 0xff, sizeof sample);
    host.ggml.backend_dev_get_props(&stubs, &sample.known);
    if (!sample.bytes[sizeof sample.known - 1] && sample.bytes[sizeof sample.known]) return true;
    for (size_t i = host.has_registry ? host.registry.backend_reg_count() : 0; i-- > 0;) {
        void *registry = host.registry.backend_reg_get(i);
        void *device = host.ggml.backend_reg_dev_count(registry) ? host.ggml.backend_reg_dev_get(registry, 0) : nullptr;
        size_t available, total = 0;
        if (device) host.ggml.backend_dev_memory(device, &available, &total);
        if (!total) continue;
        host.ggml.backend_dev_get_props(device, &sample.known);
        return sample.known.memory == total && sample.known.type == host.ggml.backend_dev_type(device);
    }
    return false;
}

static bool has_op(const HostTensor *tensor, const char *name) { return !strcmp(host.ggml.op_name(tensor->op), name); }

static const char *measure_in(void *context, Symbols symbols) {
    const float factor = 1.5f;
    i32 factor_bits;
    memcpy(&factor_bits, &factor, sizeof factor);
    HostTensor *leaf = host.ggml.new_tensor_2d(context, 0, 3, 5), *scaled = host.ggml.scale(context, leaf, factor);
    HostTensor *sum = host.ggml.add(context, scaled, scaled), *view = host.ggml.transpose(context, sum);
    host.ggml.set_output(scaled);
    if (view->extent[0] != 5 || view->extent[1] != 3 || view->stride[0] != 12 || view->stride[1] != 4 ||
        view->view_of != sum || sum->sources[1] != scaled || scaled->parameters[0] != factor_bits ||
        scaled->flags != HOST_FLAG_OUTPUT || !has_op(sum, "ADD") || !strstr(view->name, "transposed"))
        return "the layout of its tensors";

    HostGraph *graph = host.ggml.new_graph_custom(context, 8, false);
    host.ggml.build_forward_expand(graph, view);
    if (graph->node_count != 3 || graph->nodes != host.ggml.graph_nodes(graph) || graph->nodes[1] != sum)
        return "the layout of its graphs";
    const size_t header = (size_t)((char *)graph->nodes - (char *)graph);
    host.has_uid = header == sizeof(HostGraph);
    host.has_use_counts = (host.has_uid || header == OLD_GRAPH_BYTES) && host_use_count(graph, scaled) == 2 &&
                          host_use_count(graph, sum) == 1;
    host.has_compute_flag = sum->flags & HOST_FLAG_COMPUTE;

    const Props props = {measure_buffer(), leaf, scaled, graph};
    if (!props.buffer) return "the layout of its buffers";
    leaf->buffer = scaled->buffer = props.buffer;
    leaf->data = scaled->data = &stubs;
    return measure_slots(symbols, &props); // the last of which frees the buffer
}

const char *host_measure(Symbols symbols) {
    const size_t object_header = 32;
    if (host.ggml.tensor_overhead() != sizeof(HostTensor) + object_header) return "the size of its tensors";
    if (!knows_properties()) return "the layout of its device properties";
    void *context = host.ggml.init((HostContextParameters){KIB(16), nullptr, true});
    if (!context) return "its memory allocator";
    const char *fault = measure_in(context, symbols);
    host.ggml.free(context);
    return fault;
}
