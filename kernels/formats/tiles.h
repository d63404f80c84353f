// The repacked layout, which is the same for every block format and has the size of the blocks that it replaces.
//
// A band's tiles follow one another. Lane 4 g + t of a warp owns quarter t of rows 2 g and 2 g + 1; each such quarter
// is four parts of 16 weights. A tile holds, in this order:
//   the lanes' words, as uint4 [low_bits + high_bits][lanes]: low plane of both rows, then high plane of both rows
//   the blocks' heads, row by row
//   the blocks' tails, row by row
// Weights 4 i to 4 i + 3 of a quarter have their fields at the same bits of a word's four bytes, so that one mask
// yields four levels. Codebook fields are consecutive nibbles instead, which is what a byte lookup takes.
// A format without planes has only heads and tails, which a tile brings together for one copy, and aligns.
#include "formats/blocks.h"

typedef struct {
    u32 word, shift;
} FieldPlace;

INLINE u32 tile_bytes(u32 format, u32 quarters) {
    return BAND_ROWS * QUARTER_LENGTH * quarters / shape_of(format).weights * shape_of(format).bytes;
}

INLINE FieldPlace tile_place(u32 format, u32 plane, u32 r, u32 i) {
    const BlockShape shape = shape_of(format);
    const u32 bits = plane == LOW_PLANE ? shape.low_bits : shape.high_bits;
    const u32 first = (plane == LOW_PLANE ? 0 : 4 * shape.low_bits) + 2 * bits * r;
    const FieldPlace nibbles = {first + i / 2, i % 2 * 16}, bytes = {first + i % (2 * bits), i / (2 * bits) * bits};
    return shape.codebook ? nibbles : bytes;
}

INLINE u32 tile_vector_offset(u32 quarters, u32 g, u32 t, u32 vector) { return ((vector * 8 + g) * quarters + t) * 16; }

INLINE u32 load_tile_plane(u32 format, GLOBAL const u8 *tile, u32 quarters, u32 g, u32 t, u32 plane, u32 r, u32 i) {
    const FieldPlace place = tile_place(format, plane, r, i);
    const uint4 vector = *(GLOBAL const uint4 *)(tile + tile_vector_offset(quarters, g, t, place.word / 4));
    return word_of(vector, place.word % 4) >> place.shift;
}

// Where the head and the tail of a row's n-th block in the tile stand.
INLINE uint2 tile_scale_offsets(u32 format, u32 quarters, u32 row, u32 n) {
    const BlockShape shape = shape_of(format);
    const u32 blocks = quarters * QUARTER_LENGTH / shape.weights;
    const u32 heads = tile_vector_offset(quarters, 0, 0, shape.low_bits + shape.high_bits);
    const u32 tails = heads + BAND_ROWS * blocks * shape.head;
    return make_uint2(heads + (row * blocks + n) * shape.head, tails + (row * blocks + n) * shape.tail);
}

// The fields of weights 4 i to 4 i + 3 in quarter t of row 2 g + r.
INLINE u32 load_tile_fields(u32 format, GLOBAL const u8 *tile, u32 quarters, u32 g, u32 t, u32 r, u32 i) {
    const BlockShape shape = shape_of(format);
    const uint2 ends = tile_scale_offsets(format, 4, 2 * g + r, 0);
    if (!has_planes(format)) return decode_levels(format, tile + ends.x, tile + ends.y, t, i);
    const u32 low = load_tile_plane(format, tile, quarters, g, t, LOW_PLANE, r, i);
    if (shape.codebook) return low;
    const u32 high = shape.high_bits ? load_tile_plane(format, tile, quarters, g, t, HIGH_PLANE, r, i) : 0;
    return (low & byte_mask(shape.low_bits)) | (high & byte_mask(shape.high_bits)) << shape.low_bits;
}
