// The part of a matrix-vector product that one work-group takes: some bands, from each of SIDES matrices. The sides are
// the two matrices of a gated launch, or the experts of the SLOTS whose results are summed.
#include "product/weights.h"

#define SIDES (GATED ? 2 : SLOTS)

typedef struct {
    u32 index, first_band, bands;
    Place place; // of the first column
    u32 packed_column;
    LOCAL i32 *experts; // of the slots
} Share;

INLINE Share find_share(const ProductArgs *a, Env env) {
    const u32 column_groups = STAGED || BANDS_FIRST ? 1 : divide_up(a->columns, COLUMNS),
              column = group_index() % column_groups * COLUMNS;
    const u32 n = BATCHED ? group_index() / column_groups % a->shares : group_index() / column_groups;
    const u32 batch = BATCHED ? group_index() / column_groups / a->shares : 0;
    const u32 each = a->bands / a->shares, extra = a->bands % a->shares;
    const Share share = {n,
                         n * each + min(n, extra),
                         each + (n < extra),
                         make_place(0, column, batch % a->batches[0], batch / a->batches[0]),
                         batch * a->packed.batch_columns + column,
                         (LOCAL i32 *)(env.shared + MATVEC_EXPERTS)};
    return share;
}

INLINE i32 expert_with_id(const ProductArgs *a, u32 id) { return id < a->routes.experts ? (i32)id : -1; }

// Past L1, since it may come before the wait.
INLINE i32 load_expert(const ProductArgs *a, Env env, Place place) {
    return expert_with_id(a, *(GLOBAL const volatile u32 *)element_at(env, &a->routes.ids, place));
}

INLINE void find_experts(const ProductArgs *a, Env env, Share *share) {
    if (ROUTED && SLOTS == 1) share->place.picked = load_expert(a, env, share->place);
    if (SLOTS == 1) return;
    if (thread_index() < SLOTS)
        share->experts[thread_index()] = load_expert(a, env, make_place(0, 0, thread_index(), 0));
    group_barrier();
}

// Bands are counted through the share's sides, one after the other.
INLINE u32 side_of(const Share *share, u32 n) {
    return SIDES == 1 ? 0 : SIDES == 2 ? n >= share->bands : min(n / max(share->bands, 1u), SIDES - 1u);
}

INLINE BandId share_band(const ProductArgs *a, const Share *share, u32 n) {
    BandId id = band_id(a, share->first_band + n - side_of(share, n) * share->bands);
    if (GATED) id.matrix = side_of(share, n);
    return id;
}

INLINE Place band_batch(const Share *share, u32 n) {
    Place place = share->place;
    if (SLOTS > 1) place.i[2] = side_of(share, n), place.picked = share->experts[place.i[2]];
    return place;
}

// One of the share's tiles. They are counted along each band, or with BANDS_FIRST through the bands for each k.
typedef struct {
    u32 band, k;
} Cursor;

INLINE Cursor cursor_at(const ProductArgs *a, const Share *share, u32 n) {
    const u32 bands = max(share->bands * SIDES, 1u);
    const Cursor cursor = {BANDS_FIRST ? n % bands : n / tiles_along(a), BANDS_FIRST ? n / bands : n % tiles_along(a)};
    return cursor;
}

INLINE void advance_cursor(const ProductArgs *a, const Share *share, Cursor *c) {
    if (BANDS_FIRST && ++c->band == share->bands * SIDES) c->band = 0, c->k++;
    if (!BANDS_FIRST && ++c->k == tiles_along(a)) c->k = 0, c->band++;
}
