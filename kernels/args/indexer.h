#pragma once
#include "args/operand.h"

// A warp takes WARP_HEADS heads and a lane LANE_KEYS keys. Shared memory holds DEPTH values of each; the pitch, in runs
// of four values, is odd so that lanes read from different banks.
#define INDEXER_THREADS 256u
#define WARP_HEADS 8u
#define INDEXER_HEADS (WARP_HEADS * INDEXER_THREADS / 32)
#define INDEXER_PITCH(depth) ((depth) / 4 + 1)

typedef struct {
    Operand queries, keys, weights, mask, result;
    u32 size, heads, key_count, tokens, masks, unused;
} IndexerArgs;
