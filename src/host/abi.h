// ggml as Kiln finds it at run time: the structs that no version has changed, the functions that Kiln calls, and where
// this host keeps each entry of its tables.
#pragma once

#include "base/types.h"

#define HOST_SOURCES 10

typedef struct HostTensor {
    i32 type;
    void *buffer;
    i64 extent[4];
    u64 stride[4];
    i32 op, parameters[16], flags;
    struct HostTensor *sources[HOST_SOURCES], *view_of;
    u64 view_offset;
    void *data;
    char name[64];
    void *extra;
    char padding[8];
} HostTensor;

typedef struct {
    i32 size, node_count, leaf_count;
    HostTensor **nodes, **gradients, **accumulators, **leafs;
    i32 *use_counts;
    size_t table_size;
    u32 *table_used;
    HostTensor **table_keys;
    i32 order;
    u64 uid; // only if host.has_uid
} HostGraph;

typedef struct {
    const char *name, *description;
    size_t free_memory, memory;
    i32 type;
    const char *id;
    bool async, host_buffer, buffer_from_host_pointer, events, mmap;
} HostDeviceProperties;

typedef struct {
    void *device, *context;
} HostEvent;

typedef struct {
    size_t size;
    void *memory;
    bool no_allocation;
} HostContextParameters;

typedef struct {
    const char *name;
    i64 weights, interleave;
    size_t bytes;
    bool is_quantized;
    void (*to_float)(const void *blocks, float *values, i64 count);
} HostTypeTraits;

enum { HOST_FLAG_OUTPUT = 2, HOST_FLAG_COMPUTE = 16 };
enum { HOST_DEVICE_GPU = 1, HOST_DEVICE_INTEGRATED_GPU = 2 };
enum { HOST_USAGE_WEIGHTS = 1, HOST_USAGE_COMPUTE = 2 };
enum { HOST_STATUS_SUCCESS = 0, HOST_STATUS_FAILED = -1, HOST_STATUS_NO_MEMORY = -2 };
enum { HOST_LOG_DEBUG = 1, HOST_LOG_INFO, HOST_LOG_WARNING, HOST_LOG_ERROR };

// A host clears as many bytes as its own struct has.
typedef union {
    HostDeviceProperties known;
    u8 bytes[256];
} RoomyProperties;

// Every object that a host calls into starts with a table of functions and members. It is longer than any host's, and
// zeroed, so that entries that Kiln does not know read as absent. Kiln's own data follows it.
#define TABLE_WORDS 32
typedef struct {
    void *words[TABLE_WORDS];
} Table;

// Each entry, and the host's function that reveals it.
// clang-format off
#define HOST_SLOTS(ROW) \
    ROW(REGISTRY_NAME,          ggml_backend_reg_name) \
    ROW(REGISTRY_DEVICE_COUNT,  ggml_backend_reg_dev_count) \
    ROW(REGISTRY_DEVICE,        ggml_backend_reg_dev_get) \
    ROW(REGISTRY_FUNCTION,      ggml_backend_reg_get_proc_address) \
    ROW(DEVICE_NAME,            ggml_backend_dev_name) \
    ROW(DEVICE_DESCRIPTION,     ggml_backend_dev_description) \
    ROW(DEVICE_MEMORY,          ggml_backend_dev_memory) \
    ROW(DEVICE_TYPE,            ggml_backend_dev_type) \
    ROW(DEVICE_PROPERTIES,      ggml_backend_dev_get_props) \
    ROW(DEVICE_NEW_BACKEND,     ggml_backend_dev_init) \
    ROW(DEVICE_BUFFER_TYPE,     ggml_backend_dev_buffer_type) \
    ROW(DEVICE_PINNED_TYPE,     ggml_backend_dev_host_buffer_type) \
    ROW(DEVICE_SUPPORTS_OP,     ggml_backend_dev_supports_op) \
    ROW(DEVICE_SUPPORTS_TYPE,   ggml_backend_dev_supports_buft) \
    ROW(DEVICE_WANTS_OP,        ggml_backend_dev_offload_op) \
    ROW(DEVICE_NEW_EVENT,       ggml_backend_event_new) \
    ROW(DEVICE_FREE_EVENT,      ggml_backend_event_free) \
    ROW(DEVICE_FINISH_EVENT,    ggml_backend_event_synchronize) \
    ROW(DEVICE_REGISTRY,        ggml_backend_dev_backend_reg) \
    ROW(TYPE_NAME,              ggml_backend_buft_name) \
    ROW(TYPE_ALLOCATE,          ggml_backend_buft_alloc_buffer) \
    ROW(TYPE_ALIGNMENT,         ggml_backend_buft_get_alignment) \
    ROW(TYPE_LARGEST,           ggml_backend_buft_get_max_size) \
    ROW(TYPE_IS_HOST,           ggml_backend_buft_is_host) \
    ROW(TYPE_DEVICE,            ggml_backend_buft_get_device) \
    ROW(BACKEND_NAME,           ggml_backend_name) \
    ROW(BACKEND_FREE,           ggml_backend_free) \
    ROW(BACKEND_WRITE,          ggml_backend_tensor_set_async) \
    ROW(BACKEND_READ,           ggml_backend_tensor_get_async) \
    ROW(BACKEND_COPY,           ggml_backend_tensor_copy_async) \
    ROW(BACKEND_FINISH,         ggml_backend_synchronize) \
    ROW(BACKEND_COMPUTE,        ggml_backend_graph_compute_async) \
    ROW(BACKEND_RECORD_EVENT,   ggml_backend_event_record) \
    ROW(BACKEND_WAIT_FOR_EVENT, ggml_backend_event_wait) \
    ROW(BACKEND_GUID,           ggml_backend_guid) \
    ROW(BACKEND_DEVICE,         ggml_backend_get_device) \
    ROW(BUFFER_BASE,            ggml_backend_buffer_get_base) \
    ROW(BUFFER_PLACE,           ggml_backend_buffer_init_tensor) \
    ROW(BUFFER_FILL,            ggml_backend_tensor_memset) \
    ROW(BUFFER_WRITE,           ggml_backend_tensor_set) \
    ROW(BUFFER_READ,            ggml_backend_tensor_get) \
    ROW(BUFFER_COPY,            ggml_backend_buffer_copy_tensor) \
    ROW(BUFFER_CLEAR,           ggml_backend_buffer_clear) \
    ROW(BUFFER_FREE,            ggml_backend_buffer_free)

// Those that older hosts lack.
#define NEWER_HOST_SLOTS(ROW) \
    ROW(BUFFER_WRITE_ROWS,      ggml_backend_tensor_set_2d) \
    ROW(BUFFER_READ_ROWS,       ggml_backend_tensor_get_2d)
// clang-format on

#define SLOT_ID(name, function) name,
typedef enum { NEWER_HOST_SLOTS(SLOT_ID) HOST_SLOTS(SLOT_ID) SLOT_COUNT } Slot;

// From libggml-base.
#define HOST_FUNCTIONS(ROW)                                                                                            \
    ROW(const char *, version, void)                                                                                   \
    ROW(void, log_internal, int level, const char *format, ...)                                                        \
    ROW(const char *, op_name, i32 op)                                                                                 \
    ROW(const char *, op_desc, const HostTensor *)                                                                     \
    ROW(const char *, type_name, i32 type)                                                                             \
    ROW(size_t, type_size, i32 type)                                                                                   \
    ROW(i64, blck_size, i32 type)                                                                                      \
    ROW(const HostTypeTraits *, get_type_traits, i32 type)                                                             \
    ROW(size_t, nbytes, const HostTensor *)                                                                            \
    ROW(size_t, tensor_overhead, void)                                                                                 \
    ROW(void *, init, HostContextParameters)                                                                           \
    ROW(void, free, void *context)                                                                                     \
    ROW(HostTensor *, new_tensor_2d, void *context, i32 type, i64, i64)                                                \
    ROW(HostTensor *, transpose, void *context, HostTensor *)                                                          \
    ROW(HostTensor *, scale, void *context, HostTensor *, float)                                                       \
    ROW(HostTensor *, add, void *context, HostTensor *, HostTensor *)                                                  \
    ROW(void, set_output, HostTensor *)                                                                                \
    ROW(HostGraph *, new_graph_custom, void *context, size_t size, bool gradients)                                     \
    ROW(HostTensor **, graph_nodes, HostGraph *)                                                                       \
    ROW(void, build_forward_expand, HostGraph *, HostTensor *)                                                         \
    ROW(void *, backend_buffer_init, void *type, Table table, void *context, size_t size)                              \
    ROW(void *, backend_cpu_buffer_type, void)                                                                         \
    ROW(void *, backend_buft_alloc_buffer, void *type, size_t size)                                                    \
    ROW(i32, backend_buffer_get_usage, void *buffer)                                                                   \
    ROW(void, backend_event_synchronize, HostEvent *)                                                                  \
    ROW(const char *, backend_reg_name, void *registry)                                                                \
    ROW(size_t, backend_reg_dev_count, void *registry)                                                                 \
    ROW(void *, backend_reg_dev_get, void *registry, size_t index)                                                     \
    ROW(void, backend_dev_memory, void *device, size_t *available, size_t *total)                                      \
    ROW(i32, backend_dev_type, void *device)                                                                           \
    ROW(void, backend_dev_get_props, void *device, HostDeviceProperties *)

// From libggml, which a program that embeds a backend may not have.
#define REGISTRY_FUNCTIONS(ROW)                                                                                        \
    ROW(size_t, backend_reg_count, void)                                                                               \
    ROW(void *, backend_reg_get, size_t index)                                                                         \
    ROW(void, backend_unload, void *registry)

#define HOST_POINTER(result, name, ...) result (*name)(__VA_ARGS__);

typedef struct {
    struct {
        HOST_FUNCTIONS(HOST_POINTER)
    } ggml;
    struct {
        REGISTRY_FUNCTIONS(HOST_POINTER)
    } registry;
    bool has_registry;
    i32 api_version;
    u8 slots[SLOT_COUNT];
    u8 buffer_type_word; // of a buffer; its context is the next
    bool has_uid, has_use_counts, has_compute_flag;
} Host;

extern Host host;

// Where ggml's functions are to be had by name.
typedef struct {
    void *(*find)(void *library, const char *name);
    void *library;
} Symbols;

// Only hosts with backend API 3 have it.
#define API_3_FUNCTION "ggml_backend_buft_alloc_buffer_n"

// Binds to ggml and measures it. Logs why if the host cannot be trusted.
bool host_bind(Symbols symbols);

// Returns what is wrong, or nullptr.
const char *host_measure(Symbols symbols);

// Binds the first time, and takes over every time. nullptr if the host cannot be trusted.
Table *host_registry(Symbols symbols);

#define SET_SLOT(table, slot, value) ((table).words[host.slots[slot]] = (void *)(value))

// How many nodes of the whole graph have the tensor as a source; -1 if the graph does not say.
i32 host_use_count(const HostGraph *graph, const HostTensor *tensor);
