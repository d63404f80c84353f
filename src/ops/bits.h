// An op that only moves values within one format moves their bits, which need not be numbers.
#pragma once

#include "graph/view.h"

static inline bool moves_as_bits(const View *view) {
    const u32 bytes = format_shape(view->format)->bytes;
    return bytes <= 4 || (has_dense_rows(view) && format_bytes(view->format, view->extent[0]) <= UINT32_MAX);
}

// Larger elements, and blocks, become runs of 16-bit ones, or of bytes if their size is odd.
static inline View as_bits(const View *view) {
    const u32 bytes = format_shape(view->format)->bytes;
    const u32 piece = bytes % 2 ? 1 : 2;
    View bits = *view;
    bits.format = bytes == 4 ? FORMAT_F32 : piece == 1 ? FORMAT_I8 : FORMAT_I16;
    if (bytes > 4) bits.extent[0] = format_bytes(view->format, view->extent[0]) / piece, bits.stride[0] = piece;
    return bits;
}
