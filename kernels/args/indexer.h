#pragma once
#include "args/operand.h"

// A warp takes four heads and a lane four keys. Shared memory holds INDEXER_DEPTH values of each; the pitch, in runs of
// four values, is odd so that lanes read from different banks.
#define INDEXER_THREADS 256u
#define INDEXER_HEADS (4 * INDEXER_THREADS / 32)
#define INDEXER_KEYS 128u
#define INDEXER_DEPTH 32u
#define INDEXER_PITCH (INDEXER_DEPTH / 4 + 1)

typedef struct {
    Operand queries, keys, weights, mask, result;
    u32 size, heads, key_count, tokens, masks, unused;
} IndexerArgs;
