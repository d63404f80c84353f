// TEAM threads, a warp or the whole work-group, share a row. Each keeps its first HELD values in registers, and reads
// the rest of a LONG row again in each pass.
#include "common/place.h"
#include "common/reduce.h"

// The last teams may lie beyond the tensor.
INLINE u32 team_index(void) { return group_index() * (THREADS / TEAM) + thread_index() / TEAM; }

// `pass` alternates between 0 and 1, so that one barrier serves each reduction.
INLINE float reduce_team(Env env, u32 how, u32 pass, float v) {
    if (TEAM == 32) return reduce_lanes(env, how, 32, v);
    LOCAL float *slots = (LOCAL float *)env.shared + pass * WARPS;
    if (WARPS <= 8) return reduce_group(env, how, slots, v);
    fill_slots(env, how, slots, v);
    group_barrier();
    return reduce_lanes(env, how, WARPS, slots[lane_index() % WARPS]);
}
