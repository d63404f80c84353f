// Ops that carry a state from one graph to the next: recurrences, and the short convolutions before them.
#pragma once

#include "args/recurrence.h"
#include "ops/builder.h"

#define MOST_TAPS 8

// The chains of a FORM_CARRIED fusion. All but the anchor may be empty.
enum {
    BEFORE_LOOKUP,                      // of each sequence's state in the cache
    BEFORE_QUERY,                       // a delta rule's norms
    BEFORE_KEY,                         //
    BEFORE_RATE = BEFORE_QUERY,         // a state space's bias
    BEFORE_SKIP = BEFORE_KEY,           // its values times a number for each head, which the first step adds
    BEFORE_CONCATENATION = BEFORE_QUERY // of a convolution's history and its new columns
};
enum {
    AFTER_ANCHOR,     // a convolution's steps follow it here
    AFTER_WRITE_BACK, // the copy of the newest state into the cache
    AFTER_ANSWERS     // steps on a recurrence's answers
};

// The views have the dimensions that RecurrenceArgs names.
typedef struct {
    u32 kind;
    View inputs[INPUT_COUNT], state;
    View answers, newest_state; // the parts of the result
    const View *state_ids;
    u64 snapshots;
    bool transposed;       // a state's rows, not their elements, are adjacent
    bool newest_last;      // among the snapshots
    bool heads_share_runs; // rather than repeating the keys' heads
    float scale;
} Recurrence;

// False if the node is not what its op leads one to expect.
bool read_recurrence(const Node *node, Recurrence *r);

// Makes a view of the looked-up states, by sequence in that dimension, into one of the whole cache. Returns the ids.
const View *see_through_lookup(const Node *lookup, int dimension, View *states);

bool emit_carried_convolution(Builder *b, const Fusion *fusion);
