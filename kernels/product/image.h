// The input of a tile product is an image of halves, [slab][column][64], with four slabs for each tile's length.
// A warp multiplies a tile in 16 steps. In each, lane 4 g + t holds four adjacent weights of its two rows, and the
// image is ordered to match. A column's eight chunks of 16 bytes are swizzled as wgmma expects, which also spreads the
// banks.
#include "args/product.h"

// The first of the four, within the tile. Dense rows are dealt out so that neighbouring lanes load neighbouring bytes.
INLINE u32 step_weight(bool dense, u32 step, u32 t) {
    return dense ? step / 2 * 32 + 8 * t + step % 2 * 4 : 64 * t + 4 * step;
}

// Within a slab. The chunk has a word for each t: its first two values (half 0) or its last two.
INLINE u32 chunk_offset(u32 column, u32 step, u32 half_index) {
    return column * IMAGE_ROW + ((step % 4 * 2 + half_index) ^ column % 8) * 16;
}

INLINE GLOBAL u8 *slab_at(Env env, const Packed *packed, u32 slab) {
    return at(env, packed->values) + (u64)slab * packed->columns * IMAGE_ROW;
}
