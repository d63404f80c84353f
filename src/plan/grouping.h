// Sorts a graph's nodes into fusions. The rules here follow values; hazards.c then checks the result against memory.
#pragma once

#include "ops/fusion.h"

#define REACH 48 // nodes; how far apart a fusion's anchor and its other members may be

#define NO_FUSION (-1)

typedef struct {
    i32 fusion;
    i32 position;          // the fusion runs in this node's place
    u8 chain;              // which of the fusion's `after` chains has the node; MAX_CHAINS for a prologue
    bool unwritten;        // the result never reaches memory
    bool held;             // the fusion's own nodes take the result from registers
    bool alone;            // fusing the node has proved unsafe
    bool outlives_address; // the result is read after the host has reused its memory, so it must be moved
    bool moved;            // the result lives in scratch memory
} Member;

typedef struct {
    Node *nodes;
    i32 count;
    Member *members;
    LIST(Fusion) fusions;
} Grouping;

// Puts every node into a fusion, afresh.
bool group_nodes(Grouping *g);

// For the rules.

static inline bool is_free(const Grouping *g, i32 n) {
    return n != NO_NODE && g->members[n].fusion == NO_FUSION && !g->members[n].alone;
}

// The node that made exactly this view, if that is free and need not be written for anyone but `uses` readers.
i32 absorbable_producer(const Grouping *g, const View *view, u32 uses);

// The same if it has that op, or else nullptr; and its number, for one reader.
const Node *made_by(const Grouping *g, const View *view, Op op, u32 uses);
i32 absorbable(const Grouping *g, const View *view, Op op);

// The free node that alone reads the node's result, and reads it as it is.
i32 sole_reader(const Grouping *g, i32 n);

// Appends steps, and then a cast, while `steps_left` allows. `accepts` may refuse a step, given its other operand.
typedef bool (*StepRule)(const Grouping *g, const Chain *chain, const Node *step, const View *operand);
void extend_chain(const Grouping *g, Chain *chain, u32 *steps_left, StepRule accepts);

// Of the chains after the anchors.
bool is_member(const Fusion *fusion, i32 n);
i32 last_member(const Fusion *fusion);

bool add_fusion(Grouping *g, const Fusion *fusion, i32 position);

// Products that are to run at that position take over what they can of the making of their input.
void absorb_input(const Grouping *g, Fusion *fusion, i32 position);

// An expert product of one token, to be run at that position, takes over the fusion that chooses its experts if it can.
void absorb_choice(const Grouping *g, Fusion *product, i32 position);

// Each adds a fusion around the node if its rule applies. False only on failure.
bool fuse_attention(Grouping *g, i32 n);
bool fuse_rope(Grouping *g, i32 n);
bool fuse_choice(Grouping *g, i32 n);
bool fuse_parts(Grouping *g, i32 n);
bool fuse_convolution(Grouping *g, i32 n);
bool fuse_recurrence(Grouping *g, i32 n);
bool fuse_products(Grouping *g, i32 n);
