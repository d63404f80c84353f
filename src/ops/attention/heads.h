// Jobs that norm, rotate and store attention heads. ROPE is one such job; attention absorbs three.
#pragma once

#include "args/heads.h"
#include "ops/builder.h"

#define LARGEST_HEAD 1024
#define SHORTEST_HADAMARD 64
#define HEAD_BLOCK 32 // a job can round its results to blocks of this length

typedef struct {
    const Node *norm, *gain, *rope, *hadamard; // each may be absent
    View source, result;                       // by element, head, token and batch
    const View *rows, *factors;                // where each token's result goes, and its scale; may be absent
} HeadWork;

// True if two ROPE nodes turn by the same angles.
bool same_rotation(const Node *a, const Node *b);

// True if a job can transform that many elements at a time, in heads of that size that the rope, if any, has turned.
bool mixes_in_registers(u64 length, u64 size, const Node *rope);

// For the launch being drafted, in which so many lanes share a head.
void describe_heads(Builder *b, const HeadWork *work, u32 count, u64 lanes, HeadsArgs *args);

bool emit_heads(Builder *b, const HeadWork *work, u32 count);

// Attention's queries by element, head, token and sequence; and contiguous ones with all their tokens in one sequence.
View queries_by_head(const View *queries);
View merged_sequences(const View *heads);

// The rope of any of the jobs, or nullptr.
const Node *shared_rope(const HeadWork *work, u32 count);

// What a part is made from may have a row for each token, where the part has one head.
View part_as_heads(const View *source, const View *part);

// For FORM_PARTS: before[0] and before[1] make the two parts, and after[0] joins them and may write them to a cache.
bool emit_parts(Builder *b, const Fusion *fusion);
