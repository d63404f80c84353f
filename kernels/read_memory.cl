// Reads memory and does nothing with it, to measure the bandwidth.
#include "args/transfer.h"

INLINE void run(const ReadArgs *a, Env env) {
    GLOBAL uint4 *vectors =
        (GLOBAL uint4 *)at(env, a->memory) + (u64)group_index() * THREADS * READ_VECTORS + thread_index();
    u32 sum = 0;
    await_predecessor(env);
    UNROLLED(i, READ_VECTORS) {
        const uint4 v = vectors[i * THREADS];
        sum += v.x + v.y + v.z + v.w;
    }
    if (sum == 1) vectors->x = 0; // never, for memory of one repeated byte; keeps the loads
}

KERNEL(ReadArgs, run)
