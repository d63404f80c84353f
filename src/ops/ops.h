// The families of ops: what each accepts, and how it launches a fusion.
#pragma once

#include "ops/builder.h"

typedef struct {
    const char *(*refusal)(const Node *); // nullptr if the node is accepted; must not look at buffers
    bool (*emit)(Builder *, const Fusion *);
} Family;

extern const Family map_family, rows_family, sort_family, patch_family, gather_family, recurrence_family,
    regrouped_family, paired_family, scan_family, solve_family, balance_family, indexer_family, picks_family,
    rope_family, hadamard_family, product_family, outer_family, attention_family;

const Family *family_of(Op op);

// Why Kiln declines the node, or nullptr.
const char *op_refusal(const Node *node);

bool emit_fusion(Builder *b, const Fusion *fusion);

// For a node that is not in the graph, but a part of how one of its ops is done.
bool emit_node(Builder *b, const Node *node);
