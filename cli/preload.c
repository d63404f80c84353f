// Loads the plug-in into a host whose backends are linked in, and which therefore never reads GGML_BACKEND_PATH.
// A host with no backend yet is left alone: it loads them all, Kiln included, only while its list is empty.
#include <dlfcn.h>
#include <stdlib.h>

[[gnu::constructor]] static void load_kiln() {
    size_t (*backend_count)() = (size_t (*)())dlsym(RTLD_DEFAULT, "ggml_backend_reg_count");
    void *(*load)(const char *) = (void *(*)(const char *))dlsym(RTLD_DEFAULT, "ggml_backend_load");
    const char *plugin = getenv("GGML_BACKEND_PATH");
    if (backend_count && load && plugin && backend_count()) load(plugin);
}
