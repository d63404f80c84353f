#pragma once
#include "args/heads.h"

#define KEYS_PER_STEP 16u
#define LARGEST_TILE_HEAD 256u
#define NO_STEP 0xffffffffu
#define PARTIAL_TAIL 4u // floats after a partial result's values: its top score and its total weight

typedef struct {
    Operand queries, keys, values, mask, result; // the result by element, head, token and sequence
    HeadsArgs fresh;                             // one token's heads, if this launch prepares them itself
    i64 first_key_row, first_value_row;          // of the caches, at which the keys and values start
    Lookahead lookahead;
    Address sinks, partials, counters;
    u32 tokens, heads, key_count;
    u32 key_heads, value_heads, mask_heads, mask_sequences;
    u32 row_tiles, splits, groups;
    float scale, max_bias, softcap, unused;
} AttentionArgs;
