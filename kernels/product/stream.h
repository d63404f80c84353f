// Brings a warp's tiles close before it needs them, also while the launch before still runs.
// With bulk copies, tiles go through a ring of DEPTH slots in shared memory, and dense rows are fetched into L2.
// Otherwise the warp reads them where they are.
#include "product/weights.h"

#if BULK_COPY && DEPTH

typedef struct {
    GLOBAL const u8 *next;
    u32 tile_bytes, k, band, left;
    u8 *slots;
    Signal signals;
    Ring filling, using_now;
} Stream;

INLINE void aim_stream(const ProductArgs *a, Env env, const Share *share, Stream *s) {
    const BandId id = share_band(a, share, s->band);
    const Band band = band_at(a, env, id, band_batch(share, s->band));
    FOR_EACH_FORMAT(format, id.matrix) s->tile_bytes = tile_bytes(format, 4) / (TILED ? 1 : BAND_ROWS);
    s->next = (TILED ? band.start : band_row(band, lane_index())) + s->k * s->tile_bytes;
}

INLINE void request_tile(const ProductArgs *a, Env env, const Share *share, Stream *s) {
    if (!s->left) return;
    const u32 rest = product_length(a) - s->k * TILE_LENGTH;
    const u32 bytes =
        LENGTH && LENGTH % TILE_LENGTH == 0 ? s->tile_bytes : s->tile_bytes * min(rest, TILE_LENGTH) / TILE_LENGTH;
    if (TILED && lane_index() == 0)
        bulk_copy(shared_address(s->slots) + s->filling.slot * SLOT_BYTES, s->next, bytes,
                  s->signals + 8 * s->filling.slot, true);
    if (!TILED && lane_index() < BAND_ROWS) bulk_prefetch(s->next, bytes);
    advance_ring(&s->filling, DEPTH);
    s->left--, s->next += s->tile_bytes;
    if (++s->k < tiles_along(a)) return;
    s->k = 0, s->band++;
    aim_stream(a, env, share, s);
}

// A burst of requests would delay the loads that the running launch waits for, so an early stream asks for one tile
// at a time.
INLINE Stream open_stream(const ProductArgs *a, Env env, const Share *share, u32 first, u32 count, bool early) {
    const u32 warp = warp_index(env);
    Stream s = {0,
                0,
                first % tiles_along(a),
                first / tiles_along(a),
                count,
                env.shared + MATVEC_HEADER + warp * DEPTH * SLOT_BYTES,
                shared_address(env.shared) + 256 + warp * DEPTH * 8};
    if (TILED) {
        if (lane_index() < DEPTH) init_signal(s.signals + 8 * lane_index(), 1);
        publish_signals();
        warp_barrier();
    }
    aim_stream(a, env, share, &s);
    ROLLED(n, DEPTH) {
        if (TILED && PACE && early && n >= PACE && s.left) await_signal(s.signals + 8 * (n - PACE), 0);
        request_tile(a, env, share, &s);
    }
    return s;
}

INLINE void take_tile(Stream *s, Strip *strip) {
    if (!TILED) return;
    await_signal(s->signals + 8 * s->using_now.slot, s->using_now.lap);
    strip->at[0] = s->slots + s->using_now.slot * SLOT_BYTES;
    advance_ring(&s->using_now, DEPTH);
}

INLINE void release_tile(const ProductArgs *a, Env env, const Share *share, Stream *s) {
    warp_barrier();
    request_tile(a, env, share, s);
}

#else

typedef u32 Stream;
INLINE Stream open_stream(const ProductArgs *a, Env env, const Share *share, u32 first, u32 count, bool early) {
    return 0;
}
INLINE void take_tile(Stream *s, Strip *strip) {}
INLINE void release_tile(const ProductArgs *a, Env env, const Share *share, Stream *s) {}

#endif
