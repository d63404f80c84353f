// Which of a buffer's bytes are repacked into tiles. Repacking is in place and lossless. The caller holds the lock.
#pragma once

#include "memory/buffer.h"

// A buffer's regions are sorted and disjoint. Bytes outside them are plain.
struct Region {
    u64 start, end;
    enum {
        REGION_WANTED, // plain until tiles_apply
        REGION_TILED,
        REGION_FIXED // plain for good: a kernel uses it in that layout
    } state;
    Format format;
    u64 length; // of a row
};

// For a kernel that reads or writes the view in ggml's layout.
bool tiles_keep_plain(const View *view);

// For a product's weights. Sets `tiled` if they are so, or will be after tiles_apply. A request that conflicts with an
// earlier one undoes that, so a plan makes all its requests twice.
bool tiles_request(View *weights);

// Repacks what was requested, once the jit has built.
bool tiles_apply(Buffer *buffer);

// Restores ggml's layout in all that overlaps the range, until the next request.
bool tiles_undo(Range range);
