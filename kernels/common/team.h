// TEAM threads, a warp or the whole work-group, share a row.
#include "common/place.h"
#include "common/reduce.h"

// The last teams may get a place beyond the tensor.
INLINE Place team_row(const u32 *extent) {
    return row_place(group_index() * (THREADS / TEAM) + thread_index() / TEAM, extent);
}

// `pass` alternates between 0 and 1, so that one barrier serves each reduction.
INLINE float reduce_team(Env env, u32 how, u32 pass, float v) {
    if (TEAM == 32) return reduce_lanes(env, how, 32, v);
    return reduce_group(env, how, (LOCAL float *)env.shared + pass * WARPS, v);
}
