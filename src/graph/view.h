// A tensor as an op sees it.
#pragma once

#include "graph/format.h"

typedef struct Buffer Buffer;

#define NO_NODE (-1)

// Graphs are hashed as bytes, so there is no hidden padding.
typedef struct {
    Buffer *buffer; // nullptr while a host only asks whether an op is supported
    u64 offset;
    u64 extent[4], stride[4];
    u16 format;   // FORMAT_NONE for a source that is absent
    u16 tiled;    // set by the planner, for repacked weights
    i32 producer; // the node whose result this is a view of
} View;

typedef struct {
    Buffer *buffer;
    u64 start, end;
} Range;

static inline u64 view_rows(const View *v) { return v->extent[1] * v->extent[2] * v->extent[3]; }
static inline u64 view_elements(const View *v) { return v->extent[0] * view_rows(v); }

static inline bool ranges_overlap(Range a, Range b) {
    return a.buffer == b.buffer && a.start < b.end && b.start < a.end;
}

Range view_range(const View *v);
bool same_extents(const View *a, const View *b);
bool has_extents(const View *view, u64 e0, u64 e1, u64 e2, u64 e3);

// The same elements, in the same order.
bool same_view(const View *a, const View *b);

// For two sources. An address is reused, so the same view may hold different results at different times.
static inline bool same_value(const View *a, const View *b) { return a->producer == b->producer && same_view(a, b); }

static inline bool has_dense_rows(const View *v) {
    return v->extent[0] == 1 || v->stride[0] == format_shape(v->format)->bytes;
}

bool is_contiguous(const View *v);

// True for F32 values that are the same for every row of the result.
bool is_row_vector(const View *operand, const View *result);

// Every row is dense and starts at a multiple of `bytes`. A row of 8-bit floats also ends at one.
bool rows_aligned(const View *v, u64 bytes);

// A contiguous view with other extents.
View reshaped(const View *v, const u64 extent[4]);
