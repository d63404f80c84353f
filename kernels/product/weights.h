// A product's matrices, and one lane's strip of them: two rows, for the length of one tile.
// All matrices of a launch are TILED or in the file's layout, and all are dense or in blocks.
#include "args/product.h"
#include "common/place.h"
#include "formats/tiles.h"
#include "formats/values.h"

#define DENSE is_dense(FORMAT_0)

// A band has BAND_HEIGHT rows. That is BAND_ROWS but for dense matrix-vector products, whose lanes take one row each.
#define LANE_ROWS (BAND_HEIGHT == BAND_ROWS ? 2 : 1)

// A model's weights have their length compiled in.
INLINE u32 product_length(const ProductArgs *a) { return LENGTH ? LENGTH : a->input.length; }
INLINE u32 tiles_along(const ProductArgs *a) { return divide_up(product_length(a), TILE_LENGTH); }
INLINE u32 format_of(u32 matrix) { return matrix == 0 ? FORMAT_0 : matrix == 1 ? FORMAT_1 : FORMAT_2; }
INLINE u32 result_format_of(u32 matrix) { return matrix == 0 ? RESULT_0 : matrix == 1 ? RESULT_1 : RESULT_2; }

// Runs the statement once, with `format` the matrix's format as a constant.
// clang-format off
#define FOR_EACH_FORMAT(format, matrix) \
    SPECIALIZED(m_, MATRICES) \
        for (u32 format = format_of(m_), once_ = (m_ < 1 || format != FORMAT_0) && (m_ < 2 || format != FORMAT_1); \
             once_ && format == format_of(MATRICES > 1 ? matrix : 0); once_ = 0)
// clang-format on

typedef struct {
    u32 matrix, index;
} BandId;

// The n-th band of all matrices, laid end to end.
INLINE BandId band_id(const ProductArgs *a, u32 n) {
    BandId id = {0, n};
    SPECIALIZED(m, GATED ? 1 : MATRICES) {
        if (m && n >= a->matrices[m].first_band) id.matrix = m, id.index = n - a->matrices[m].first_band;
    }
    return id;
}

typedef struct {
    GLOBAL const u8 *start;
    u64 row_bytes;
    u32 last_row; // that exists, counted from the band's first
} Band;

// The weights' last two coordinates for a batch of results.
INLINE uint2 weights_batch(const ProductArgs *a, Place batch) {
    if (ROUTED) return make_uint2((u32)max(batch.picked, 0), 0u);
    return BATCHED ? make_uint2(batch.i[2] / a->repeats[0], batch.i[3] / a->repeats[1]) : make_uint2(0u, 0u);
}

// A band past the end is the last one again; its results are not stored.
INLINE Band band_at(const ProductArgs *a, Env env, BandId id, Place batch) {
    Matrix matrix = a->matrices[0];
    SPECIALIZED(m, MATRICES) {
        if (m && id.matrix == m) matrix = a->matrices[m];
    }
    const u32 row = min(id.index, (matrix.rows - 1) / BAND_HEIGHT) * BAND_HEIGHT;
    const uint2 i = weights_batch(a, batch);
    const Band band = {row_at(env, &matrix.weights, row, i.x, i.y), matrix.weights.stride[1], matrix.rows - 1 - row};
    return band;
}

INLINE GLOBAL const u8 *band_row(Band band, u32 row) { return band.start + min(row, band.last_row) * band.row_bytes; }

typedef struct {
    GLOBAL const u8 *at[2]; // the tile, or the starts of the two rows
    u32 first, length, g, t;
} Strip;

INLINE Strip strip_at(const ProductArgs *a, u32 format, Band band, u32 k, u32 lane) {
    Strip s = {{band_row(band, lane / 4 * LANE_ROWS % BAND_HEIGHT), band_row(band, lane / 4 * 2 + 1)},
               k * TILE_LENGTH,
               product_length(a),
               lane / 4,
               lane % 4};
    if (TILED) s.at[0] = band.start + k * tile_bytes(format, 4);
    return s;
}

INLINE u32 quarters_from(u32 first, u32 length) {
    return LENGTH % TILE_LENGTH ? min((length - first) / QUARTER_LENGTH, 4u) : 4;
}

// Sixteen weights of row r: four words of levels, and their scale. Past the row's end these repeat other weights of
// the row, and meet zeros in the input.

INLINE GLOBAL const u8 *strip_block(u32 format, Strip s, u32 r, u32 part) {
    const u32 weights = shape_of(format).weights,
              block = s.first / weights + (QUARTER_LENGTH * s.t + 16 * part) / weights;
    const bool whole = weights == TILE_LENGTH || (LENGTH && LENGTH % TILE_LENGTH == 0);
    return s.at[r] + (whole ? block : min(block, s.length / weights - 1)) * shape_of(format).bytes;
}

INLINE void load_levels(u32 format, Strip s, u32 r, u32 part, u32 *levels) {
    const u32 quarters = quarters_from(s.first, s.length), t = min(s.t, quarters - 1);
    if (TILED) {
        UNROLLED(i, 4) levels[i] = load_tile_fields(format, s.at[0], quarters, s.g, t, r, 4 * part + i);
    } else {
        const u32 within = (QUARTER_LENGTH * s.t + 16 * part) % shape_of(format).weights;
        load_block_fields(format, strip_block(format, s, r, part), within, 4, levels);
    }
    UNROLLED(i, 4) levels[i] = levels_of(format, levels[i]);
}

// High nibbles can stay where they are, 16 times too large, which saves their shifts.
INLINE u32 level_factor(u32 format, u32 part) {
    const BlockShape shape = shape_of(format);
    return TILED && shape.low_bits == 4 && !shape.high_bits && !shape.codebook && part >= 2 ? 16 : 1;
}

INLINE Scale load_scale(u32 format, Strip s, u32 r, u32 part) {
    const u32 parts = shape_of(format).weights / 16, quarters = quarters_from(s.first, s.length),
              t = min(s.t, quarters - 1);
    if (!TILED) return block_scale(format, strip_block(format, s, r, part), parts < 4 ? 0 : s.t, part % parts);
    const u32 block = parts < 4 ? t * (4 / parts) + part / parts : parts < 16 ? t / (parts / 4) : 0;
    const uint2 offsets = tile_scale_offsets(format, quarters, 2 * s.g + r, block);
    return part_scale(format, s.at[0] + offsets.x, s.at[0] + offsets.y, parts < 4 ? 0 : t, part % parts);
}

// Run n of eight dense weights, from 0 to 7. A whole tile needs no check against the length.
INLINE u32 dense_run_start(Strip s, u32 n) { return s.first + 32 * n + 8 * s.t; }
INLINE u32 dense_limit(Strip s) { return LENGTH && LENGTH % TILE_LENGTH == 0 ? 0xffffffffu : s.length; }
