// Brings a warp's tiles into a ring of DEPTH slots in shared memory, also while the launch before still runs. A
// repacked tile is one bulk copy, and a dense one a copy for each row. With no ring, the warp reads its tiles where
// they are.
#include "product/share.h"

#define RINGS_END (RINGS_START + WARPS * DEPTH * SLOT_BYTES)

// A barrier must follow.
INLINE void stage_grids(void) {
#if GRID_BYTES
    USED_WITH_GRID(STAGE_GRID)
#endif
}

#if DEPTH

#define COPIES (TILED ? 1 : BAND_HEIGHT)
#define PITCH (SLOT_BYTES / COPIES)

typedef struct {
    Cursor cursor; // of the next request
    u32 left;
    u8 *slots;
    Signal signals;
    const u8 *next;
    u32 copy_bytes;
    Ring filling, using_now;
} Stream;

INLINE void aim_stream(const ProductArgs *a, Env env, const Share *share, Stream *s) {
    const BandId id = share_band(a, share, s->cursor.band);
    const Band band = band_at(a, env, id, band_batch(share, s->cursor.band));
    FOR_EACH_FORMAT(format, id.matrix) s->copy_bytes = tile_bytes(format, 4) / (TILED ? 1 : BAND_ROWS);
    s->next = (TILED ? band.start : band_row(band, lane_index())) + s->cursor.k * s->copy_bytes;
}

// Into the slot that the warp has just finished with.
INLINE void request_tile(const ProductArgs *a, Env env, const Share *share, Stream *s) {
    if (!s->left) return;
    const u32 rest = LENGTH && LENGTH % TILE_LENGTH == 0
                         ? TILE_LENGTH
                         : min(product_length(a) - s->cursor.k * TILE_LENGTH, TILE_LENGTH);
    const u32 to = shared_address(s->slots) + s->filling.slot * SLOT_BYTES + (TILED ? 0 : lane_index() * PITCH);
    warp_barrier();
    if (lane_index() < COPIES)
        bulk_copy(to, s->next, s->copy_bytes * rest / TILE_LENGTH, s->signals + 8 * s->filling.slot, true);
    advance_ring(&s->filling, DEPTH);
    advance_cursor(a, share, &s->cursor);
    s->left--, s->next += s->copy_bytes;
    if (BANDS_FIRST || s->cursor.k == 0) aim_stream(a, env, share, s);
}

// A burst of requests would delay the loads that the running launch waits for, so an early ring asks for one at a time.
INLINE Stream open_stream(const ProductArgs *a, Env env, const Share *share, u32 first, u32 count) {
    const u32 warp = warp_index(env);
    Stream s = {cursor_at(a, share, first), count, env.shared + RINGS_START + warp * DEPTH * SLOT_BYTES,
                shared_address(env.shared) + MATVEC_SIGNALS + warp * DEPTH * 8};
    if (lane_index() < DEPTH) init_signal(s.signals + 8 * lane_index(), COPIES);
    publish_shared();
    aim_stream(a, env, share, &s);
    ROLLED(n, DEPTH) {
        if (EARLY && n && s.left) await_signal(s.signals + 8 * (n - 1), 0);
        request_tile(a, env, share, &s);
    }
    return s;
}

INLINE void take_tile(Stream *s, Strip *strip) {
    await_signal(s->signals + 8 * s->using_now.slot, s->using_now.lap);
    const u8 *slot = s->slots + s->using_now.slot * SLOT_BYTES;
    UNROLLED(r, 2) strip->at[r] = slot + (TILED ? 0 : (strip->g * LANE_ROWS + r) % COPIES * PITCH);
    if (!TILED) strip->length -= strip->first, strip->first = 0;
    advance_ring(&s->using_now, DEPTH);
}

#else

typedef u32 Stream;
INLINE Stream open_stream(const ProductArgs *a, Env env, const Share *share, u32 first, u32 count) { return 0; }
INLINE void take_tile(Stream *s, Strip *strip) {}
INLINE void request_tile(const ProductArgs *a, Env env, const Share *share, Stream *s) {}

#endif
