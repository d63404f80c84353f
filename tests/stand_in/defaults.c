// Every driver call that libcuda.c does not define succeeds and does nothing, whatever its arguments.
#include "driver/cuda/api.h"

#define SUCCEED(name, ...)                                                                                             \
    [[gnu::weak]] int name() { return 0; }
CUDA_FUNCTIONS(SUCCEED)
