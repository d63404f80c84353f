// A copy whose source has its values adjacent along the second dimension, and its result along the first. A work-group
// turns a tile in shared memory, so that both are met in the order of memory.
#include "args/map.h"
#include "common/place.h"
#include "formats/values.h"

#define PITCH (TILE + 1)
#define HELD (TILE * TILE / THREADS)

INLINE bool exists(const MapArgs *a, Place place) { return place.i[0] < a->extent[0] && place.i[1] < a->extent[1]; }

INLINE Place moved_by(Place place, u32 i0, u32 i1) {
    place.i[0] += i0, place.i[1] += i1;
    return place;
}

INLINE void run(const MapArgs *a, Env env) {
    LOCAL float *tile = (LOCAL float *)env.shared;
    const u32 across = divide_up(a->extent[0], TILE), down = divide_up(a->extent[1], TILE);
    const u32 plane = group_index() / across / down, fast = thread_index() % TILE, slow = thread_index() / TILE;
    const Place corner = make_place(group_index() % across * TILE, group_index() / across % down * TILE,
                                    plane % a->extent[2], plane / a->extent[2]);
    await_predecessor(env);
    float v[HELD];
    UNROLLED(n, HELD) {
        const Place place = moved_by(corner, slow + n * (THREADS / TILE), fast);
        v[n] = exists(a, place) ? load_dense(SOURCE_FORMAT, element_at(env, &a->source, place)) : 0;
    }
    UNROLLED(n, HELD) tile[(slow + n * (THREADS / TILE)) * PITCH + fast] = v[n];
    group_barrier();
    UNROLLED(n, HELD) {
        const u32 row = slow + n * (THREADS / TILE);
        const Place place = moved_by(corner, fast, row);
        if (exists(a, place)) store_dense(RESULT_FORMAT, element_at(env, &a->result, place), tile[fast * PITCH + row]);
    }
}

KERNEL(MapArgs, run)
