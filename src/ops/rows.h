// A launch of kernels/rows.cl, for ops that reduce the rows of views other than their own.
#pragma once

#include "args/rows.h"
#include "ops/builder.h"

typedef struct {
    u32 kind;
    View source, result, mask, sinks; // the last two may be absent
    float parameter, max_bias;
    const Chain *chain; // whose steps follow; may be absent
} RowWork;

bool emit_rows(Builder *b, const RowWork *work);

// For any kernel that includes common/team.h: sets TEAM, HELD and LONG in the launch being drafted, and returns its
// grid.
Grid form_teams(Builder *b, u64 rows, u64 length, u64 most_held);

static inline View one_for_each_row(const View *view, const View *source) {
    return reshaped(view, (const u64[]){1, source->extent[1], source->extent[2], source->extent[3]});
}
