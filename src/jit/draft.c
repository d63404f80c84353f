#include "jit/draft.h"

#include <string.h>

#include "base/log.h"

void draft_start(Draft *draft, const char *kernel) {
    draft->variant.kernel = kernel;
    draft->variant.count = draft->buffer_count = 0;
    memset(draft->buffers, 0, sizeof draft->buffers);
}

Address draft_address(Draft *draft, const Memory *memory, u64 offset) {
    if (!memory->handle) return memory->address + offset;
    u32 slot = 0;
    while (slot < MAX_LAUNCH_BUFFERS && draft->buffers[slot] && draft->buffers[slot] != memory->handle) slot++;
    if (slot < MAX_LAUNCH_BUFFERS) draft->buffers[slot] = memory->handle;
    draft->buffer_count = (u32)larger(draft->buffer_count, slot + 1);
    return (u64)slot << 56 | offset;
}

bool draft_finish(Draft *draft, Jit *jit, Grid grid, const void *args, size_t args_bytes, Launch *launch) {
    if (draft->buffer_count > MAX_LAUNCH_BUFFERS)
        return log_error("a fused %s uses more than %d buffers; set GGML_KILN_DISABLE=fusion", draft->variant.kernel,
                         MAX_LAUNCH_BUFFERS);
    if (grid.groups > INT32_MAX)
        return log_error("a %s needs more than 2^31 work-groups; use a smaller batch", draft->variant.kernel);
    define(draft, "THREADS", grid.threads);
    define(draft, "REGISTERS", grid.registers);
    memset(launch, 0, offsetof(Launch, args));
    launch->program = jit_request(jit, &draft->variant), launch->serial = true, launch->args_bytes = (u32)args_bytes;
    launch->groups = (u32)grid.groups, launch->threads = (u32)grid.threads;
    launch->shared_bytes = (u32)grid.shared_bytes;
    memcpy(launch->buffers, draft->buffers, sizeof draft->buffers);
    memcpy(launch->args, args, args_bytes);
    return launch->program;
}
