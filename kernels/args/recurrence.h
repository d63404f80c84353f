#pragma once
#include "args/steps.h"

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

// A vector is multiplied by gain / max(sqrt(weight * its squares + epsilon), floor).
typedef struct {
    float gain, weight, epsilon, floor;
} Scaling;

typedef struct {
    Operand inputs[INPUT_COUNT], result; // by element, head, token and sequence
    Operand state, newest_state;         // by element, row, head and sequence
    Address state_ids;                   // if PICKS_STATE, where each sequence's state starts
    Address rate_bias, skip;             // a float for each head
    i64 snapshot_stride;                 // from the state after a token to the one before it
    u32 extent[4];                       // of the result
    u32 size, snapshots;
    u32 head_run, key_heads, sequence_run; // runs of heads and of sequences share queries and keys, which also repeat
    float scale;
    Scaling norms[INPUT_KEY + 1]; // for those that have a bit in NORMED
    Step steps[MAX_STEPS];
} RecurrenceArgs;

typedef struct {
    Operand history, fresh, newest; // by token, channel and sequence
    Operand weights, result;
    Address history_ids; // if PICKS_STATE
    u32 channels, tokens, sequences, unused;
    Step steps[MAX_STEPS];
} ConvolutionArgs;
