// A host whose ggml differs from the installed one in the way that its first argument names. It replaces some of the
// real library's functions, asks the plug-in in its second argument for a registry, and prints what it got.
//   api-3a      buffer types with the entries that take lists, and buffers without
//   version     a later release, with the same tables
//   api-4       a later API
//   lists-only  a write goes to an entry that takes a list of tensors
//   properties  a larger struct of device properties, and no device to check it on
//   tensor      a larger tensor struct
#include <dlfcn.h>
#include <ggml-backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *kind = "";
static bool is(const char *name) { return strcmp(kind, name) == 0; }

#define REAL(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))

enum { ALLOCATE_LIST = 2, ALIGNMENT, LARGEST, TENSOR_SIZE, LIST_SIZE, IS_HOST, DEVICE };

static void *entry(const void *table, int index) { return ((void *const *)table)[index]; }
static size_t call(const void *table, int index) { return ((size_t (*)(const void *))entry(table, index))(table); }

// All kinds have these buffer types.
void ggml_backend_buft_alloc_buffer_n() { abort(); }
size_t ggml_backend_buft_get_alignment(ggml_backend_buffer_type_t buft) { return call(buft, ALIGNMENT); }
size_t ggml_backend_buft_get_max_size(ggml_backend_buffer_type_t buft) { return call(buft, LARGEST); }
bool ggml_backend_buft_is_host(ggml_backend_buffer_type_t buft) { return call(buft, IS_HOST) & 1; }
ggml_backend_dev_t ggml_backend_buft_get_device(ggml_backend_buffer_type_t buft) { return entry(buft, DEVICE); }

size_t ggml_backend_reg_count() { return is("api-4"); }

ggml_backend_reg_t ggml_backend_reg_get(size_t index) {
    static int registry[16] = {4};
    return (ggml_backend_reg_t)&registry[index];
}

const char *ggml_version() { return is("version") ? "1.10.0" : "0.23.0"; }
size_t ggml_tensor_overhead() { return REAL(ggml_tensor_overhead)() + (is("tensor") ? 16 : 0); }

void ggml_backend_dev_get_props(ggml_backend_dev_t device, struct ggml_backend_dev_props *props) {
    memset(props, 0, sizeof *props + (is("properties") ? 32 : 0));
    REAL(ggml_backend_dev_get_props)(device, props);
}

void ggml_backend_tensor_set(struct ggml_tensor *tensor, const void *data, size_t offset, size_t size) {
    if (is("lists-only")) {
        ((void (*)(void *, struct ggml_tensor **))entry(tensor->buffer, 4))(tensor->buffer, &tensor);
    } else {
        REAL(ggml_backend_tensor_set)(tensor, data, offset, size);
    }
}

int main(int argc, char **argv) {
    void *plugin = argc == 3 ? dlopen(argv[2], RTLD_NOW) : nullptr;
    kind = argv[1];
    ggml_backend_reg_t registry =
        plugin ? ((ggml_backend_reg_t (*)())dlsym(plugin, "ggml_backend_kiln_reg"))() : nullptr;
    if (!registry) {
        return 1;
    }
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, 0);
    ggml_backend_buffer_type_t type = ggml_backend_dev_buffer_type(device);
    bool sound = !entry(type, ALLOCATE_LIST) && !entry(type, TENSOR_SIZE) && !entry(type, LIST_SIZE) &&
                 ggml_backend_buft_get_device(type) == device && !ggml_backend_buft_is_host(type) &&
                 ggml_backend_buft_is_host(ggml_backend_dev_host_buffer_type(device));
    printf("API %d, alignment %zu, %s\n", *(int *)registry, ggml_backend_buft_get_alignment(type),
           sound ? "sound" : "unsound");
    return 0;
}
