// A host that adds backends as its arguments say, then prints its GPUs. The stock backend and Kiln are linked in.
//   --stock, --kiln  register that backend
//   --load FILE      load one
#include "ggml-kiln.h"

#include <ggml-backend.h>
#include <stdio.h>
#include <string.h>

void *ggml_backend_init();

int main(int argc, char **argv) {
    ggml_backend_dev_t held = nullptr;
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--stock") == 0) {
            ggml_backend_register(ggml_backend_init());
        } else if (strcmp(argv[i], "--kiln") == 0) {
            ggml_backend_register(ggml_backend_kiln_reg());
        } else if (strcmp(argv[i], "--load") == 0 && !ggml_backend_load(argv[++i])) {
            return 1;
        }
        held = held ? held : ggml_backend_dev_by_name("STOCK0");
    }
    for (size_t i = 0; i < ggml_backend_dev_count(); i++) {
        const char *name = ggml_backend_dev_name(ggml_backend_dev_get(i));
        if (strncmp(name, "KILN", strlen("KILN")) == 0 || strncmp(name, "STOCK", strlen("STOCK")) == 0) {
            puts(name);
        }
    }
    // A device that the host got before Kiln took over must go on working.
    return held && strcmp(ggml_backend_dev_name(held), "STOCK0") != 0;
}
