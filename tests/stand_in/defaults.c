// Every driver call that libcuda.c does not define succeeds and does nothing, whatever its arguments.
#include "driver/cuda/api.h"

#define SUCCEED(name, ...)                                                                                             \
    __attribute__((weak)) int name(void) { return 0; }
CUDA_FUNCTIONS(SUCCEED)
