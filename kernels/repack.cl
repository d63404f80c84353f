// Moves whole bands between the file's layout and tiles, in the direction that TO_TILES says.
// A warp takes a tile. The source is a copy, so threads never read what others write.
#include "args/transfer.h"
#include "formats/tiles.h"

INLINE void copy_bytes(GLOBAL u8 *to, GLOBAL const u8 *from, u32 count) {
    UNROLLED(i, count) to[i] = from[i];
}

INLINE void move_scales(GLOBAL u8 *tile, u32 quarters, u32 row, u32 n, GLOBAL u8 *block) {
    const BlockShape shape = shape_of(FORMAT);
    const uint2 offsets = tile_scale_offsets(FORMAT, quarters, row, n);
    GLOBAL u8 *tail = block + shape.bytes - shape.tail;
    copy_bytes(TO_TILES ? tile + offsets.x : block, TO_TILES ? block : tile + offsets.x, shape.head);
    copy_bytes(TO_TILES ? tile + offsets.y : tail, TO_TILES ? tail : tile + offsets.y, shape.tail);
}

INLINE void fill_lane(GLOBAL u8 *tile, u32 quarters, u32 g, u32 t, GLOBAL const u8 *rows, u64 row_bytes) {
    const BlockShape shape = shape_of(FORMAT);
    u32 words[32];
    UNROLLED(i, 32) words[i] = 0;
    UNROLLED(n, 8) {
        const u32 r = n / 4, part = n % 4, first = t * QUARTER_LENGTH + 16 * part;
        GLOBAL const u8 *block = rows + (2 * g + r) * row_bytes + first / shape.weights * shape.bytes;
        u32 fields[4];
        load_block_fields(FORMAT, block, first % shape.weights, 4, fields);
        UNROLLED(j, 4) {
            const FieldPlace low = tile_place(FORMAT, LOW_PLANE, r, 4 * part + j);
            words[low.word] |= (shape.codebook ? fields[j] : fields[j] & byte_mask(shape.low_bits)) << low.shift;
            if (!shape.high_bits) continue;
            const FieldPlace high = tile_place(FORMAT, HIGH_PLANE, r, 4 * part + j);
            words[high.word] |= (fields[j] >> shape.low_bits & byte_mask(shape.high_bits)) << high.shift;
        }
    }
    UNROLLED(i, shape.low_bits + shape.high_bits) {
        *(GLOBAL uint4 *)(tile + tile_vector_offset(quarters, g, t, i)) =
            make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
    }
}

INLINE void fill_block(GLOBAL const u8 *tile, u32 quarters, u32 row, u32 n, GLOBAL u8 *block) {
    const BlockShape shape = shape_of(FORMAT);
    const u32 spacing = shape.codebook ? 4 : 8;
    for (u32 i = shape.head; i < shape.bytes - shape.tail; i++) block[i] = 0;
    ROLLED(i, shape.weights / 4) {
        const u32 first = n * shape.weights + 4 * i;
        const u32 fields = load_tile_fields(FORMAT, tile, quarters, row / 2, first / QUARTER_LENGTH, row % 2,
                                            first % QUARTER_LENGTH / 4);
        UNROLLED(j, 4) store_block_field(FORMAT, block, 4 * i + j, fields >> spacing * j & ((1u << spacing) - 1));
    }
}

INLINE void run(const RepackArgs *a, Env env) {
    const BlockShape shape = shape_of(FORMAT);
    const u32 tiles = divide_up(a->length, TILE_LENGTH), index = group_index() * WARPS + thread_index() / 32;
    const u32 band = index / tiles, k = index % tiles, quarters = min(a->length / QUARTER_LENGTH - 4 * k, 4u);
    await_predecessor(env);
    if (band >= a->bands) return;

    const u64 row_bytes = (u64)(a->length / shape.weights) * shape.bytes, start = row_bytes * BAND_ROWS * band;
    GLOBAL u8 *tile = at(env, TO_TILES ? a->to : a->from) + start + (u64)k * tile_bytes(FORMAT, 4);
    GLOBAL u8 *rows =
        at(env, TO_TILES ? a->from : a->to) + start + (u64)k * (TILE_LENGTH / shape.weights) * shape.bytes;
    if (TO_TILES && lane_index() % 4 < quarters && has_planes(FORMAT))
        fill_lane(tile, quarters, lane_index() / 4, lane_index() % 4, rows, row_bytes);

    const u32 blocks = quarters * QUARTER_LENGTH / shape.weights;
    for (u32 i = lane_index(); i < BAND_ROWS * blocks; i += 32) {
        GLOBAL u8 *block = rows + i / blocks * row_bytes + i % blocks * shape.bytes;
        move_scales(tile, quarters, i / blocks, i % blocks, block);
        if (!TO_TILES && has_planes(FORMAT)) fill_block(tile, quarters, i / blocks, i % blocks, block);
    }
}

KERNEL(RepackArgs, run)
