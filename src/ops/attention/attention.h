// What the emitters of attention's kernels share.
#pragma once

#include "args/attention.h"
#include "ops/builder.h"

enum { QUERIES, KEYS, VALUES, MASK, SINKS };
enum { SCALE, MAX_BIAS, SOFTCAP };

// The queries that share a key head.
static inline u64 query_rows(const Node *node) {
    return node->sources[QUERIES].extent[1] * node->sources[QUERIES].extent[2] / node->sources[KEYS].extent[2];
}

// The constants and arguments that every attention kernel takes.
AttentionArgs start_attention(Builder *b, const char *kernel, const Node *node, const View *queries);

// Those of kernels/attention/work.h. With no `row_warps`, all warps share the rows.
void define_rows(Builder *b, const Node *node, u64 octets, u64 row_warps);

// For caches that can be read as halves.
bool suits_wgmma_attention(const Adapter *adapter, const Node *node);
bool splits_wgmma_attention(const Adapter *adapter, const Node *node);
bool emit_wgmma_attention(Builder *b, const Node *node, const View *queries);

// How many key heads of a quantized cache to convert to halves at a time; 0 if that is not worth it.
u64 heads_to_widen(const Node *node);

// Narrows the node to so many key heads, and points it at their halves.
bool widen_heads(Builder *b, Node *node, u64 first, u64 count);
