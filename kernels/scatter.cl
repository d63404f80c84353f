// Copies a token's small inputs from pinned host memory to their tensors, a word for each thread.
// One launch is quicker than a transfer for each of them.
#include "args/transfer.h"

INLINE void run(const ScatterArgs *a, Env env) {
    Piece piece = a->pieces[0];
    UNROLLED(i, MAX_PIECES) {
        if (a->pieces[i].bytes && a->pieces[i].first_group <= group_index()) piece = a->pieces[i];
    }
    const u32 i = (group_index() - piece.first_group) * THREADS + thread_index();
    await_predecessor(env);
    if (i < piece.bytes / 4) ((GLOBAL u32 *)at(env, piece.to))[i] = ((GLOBAL const u32 *)at(env, piece.from))[i];
}

KERNEL(ScatterArgs, run)
