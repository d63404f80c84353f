// The input's lines are the values of the variables. They are read once in a process, so this includes their readers.
#include "fuzz.h"

// NOLINTBEGIN(bugprone-suspicious-include)
#include "base/settings.c"
#include "runtime/devices.c"
// NOLINTEND(bugprone-suspicious-include)

static size_t discover(Adapter *adapters, size_t, char *, size_t) {
    adapters[0] = (Adapter){.driver = &OPENCL_DRIVER, .state = &adapters[0], .name = "card"};
    adapters[1] = (Adapter){.driver = &OPENCL_DRIVER, .state = &adapters[1], .name = "cpu", .is_cpu = true};
    return 2;
}

const Driver CUDA_DRIVER = {"cuda", .discover = discover}, OPENCL_DRIVER = {"opencl", .discover = discover};

static void forget_settings() {
    free((char *)current.devices), free((char *)current.cache), free((char *)current.trace);
    current = (Settings){};
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size) {
    // Not the paths: they are taken as they are, and files would be written there.
    static const char *const VARIABLES[] = {"GGML_KILN_DEVICES", "GGML_KILN_DISABLE", "GGML_KILN_LOG",
                                            "GGML_KILN_TEST"};
    begin_input();
    settings();
    forget_settings();
    char *text = strndup((const char *)data, size), *rest = text;
    for (size_t i = 0; i < COUNT_OF(VARIABLES); i++) setenv(VARIABLES[i], rest ? strsep(&rest, "\n") : "", true);
    read_settings();
    count = 0;
    select_devices();
    require(count <= 4 && errors_logged == (count == 0));
    free(text);
    return 0;
}
