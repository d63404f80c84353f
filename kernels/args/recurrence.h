#pragma once
#include "args/operand.h"

enum { RECUR_STATE_SPACE, RECUR_DELTA_RULE, RECUR_GATED, RECUR_RWKV6, RECUR_RWKV7 };

// What a token brings. The value has an element for each row of a head's state; the rate is one number for the head.
enum {
    INPUT_QUERY,
    INPUT_KEY,
    INPUT_DECAY,
    INPUT_PROBE,      // RWKV 7 reads the state with it; in RWKV 6 it weighs the token's own key
    INPUT_CORRECTION, // RWKV 7 adds it in proportion to what the probe read
    INPUT_VALUE,
    INPUT_RATE,
    INPUT_COUNT
};

typedef struct {
    Operand inputs[INPUT_COUNT], result; // by element, head, token and sequence
    Operand state, newest_state;         // by element, row, head and sequence
    Address state_ids;                   // if PICKS_STATE, where each sequence's state starts
    i64 snapshot_stride;                 // from the state after a token to the one before it
    u32 extent[4];                       // of the result
    u32 size, snapshots;
    u32 head_run, key_heads, sequence_run; // runs of heads and of sequences share queries and keys, which also repeat
    float scale;
} RecurrenceArgs;
