#include "graph/view.h"

#include <string.h>

Range view_range(const View *v) {
    u64 bytes = is_block_format(v->format) ? format_bytes(v->format, v->extent[0])
                                           : format_bytes(v->format, 1) + (v->extent[0] - 1) * v->stride[0];
    for (int d = 1; d < 4; d++) bytes += (v->extent[d] - 1) * v->stride[d];
    return (Range){v->buffer, v->offset, v->offset + bytes};
}

bool same_extents(const View *a, const View *b) { return !memcmp(a->extent, b->extent, sizeof a->extent); }

bool has_extents(const View *view, u64 e0, u64 e1, u64 e2, u64 e3) {
    const View expected = {.extent = {e0, e1, e2, e3}};
    return same_extents(view, &expected);
}

bool same_view(const View *a, const View *b) {
    if (a->buffer != b->buffer || a->offset != b->offset || a->format != b->format || !same_extents(a, b)) return false;
    for (int d = 0; d < 4; d++)
        if (a->extent[d] > 1 && a->stride[d] != b->stride[d]) return false;
    return true;
}

bool is_contiguous(const View *v) {
    const View packed = reshaped(v, v->extent);
    return same_view(v, &packed);
}

bool is_row_vector(const View *operand, const View *result) {
    return operand->format == FORMAT_F32 && operand->extent[0] == result->extent[0] && view_rows(operand) == 1 &&
           has_dense_rows(operand);
}

bool rows_aligned(const View *v, u64 bytes) {
    for (int d = 1; d < 4; d++)
        if (v->extent[d] > 1 && v->stride[d] % bytes) return false;
    return has_dense_rows(v) && v->offset % bytes == 0 && (v->format != FORMAT_F8_E4M3 || v->extent[0] % bytes == 0);
}

View reshaped(const View *v, const u64 extent[4]) {
    View result = *v;
    memcpy(result.extent, extent, sizeof result.extent);
    result.stride[0] = format_shape(v->format)->bytes;
    result.stride[1] = format_bytes(v->format, extent[0]);
    for (int d = 2; d < 4; d++) result.stride[d] = result.stride[d - 1] * extent[d - 1];
    return result;
}
