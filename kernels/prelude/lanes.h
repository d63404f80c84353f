// Exchanges between the lanes of a warp.

#if SUBGROUPS && PTX

INLINE u32 word_from_lane(Env env, u32 v, u32 lane) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(v) : "r"(lane));
    return v;
}

INLINE u32 word_across(Env env, u32 v, u32 mask) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(v) : "r"(mask));
    return v;
}

// The shuffle tells the compiler that all lanes agree, which keeps what follows from it in uniform registers.
INLINE u32 warp_index(Env env) { return word_from_lane(env, thread_index() / 32, 0); }

// A bit for each lane.
INLINE u32 lanes_where(Env env, bool v) {
    u32 bits = v;
    asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, -1;}" : "+r"(bits));
    return bits;
}

#else

// From the sub-group's thread with that index in the work-group.
INLINE u32 shuffle_word(u32 v, u32 thread) {
#if AMD
    return __builtin_amdgcn_ds_bpermute(4 * (thread % SUBGROUP_WIDTH), v);
#elif SUBGROUP_WIDTH
    return intel_sub_group_shuffle(v, thread % SUBGROUP_WIDTH);
#else
    return v;
#endif
}

INLINE u32 word_from_lane(Env env, u32 v, u32 lane) {
    const u32 thread = thread_index() - lane_index() + lane;
    if (SUBGROUPS) return shuffle_word(v, thread);
    env.exchange[thread_index()] = v;
    group_barrier();
    v = env.exchange[thread];
    group_barrier();
    return v;
}

// A sub-group that is narrower than a warp still serves the near lanes.
INLINE u32 word_across(Env env, u32 v, u32 mask) {
    return mask < SUBGROUP_WIDTH ? shuffle_word(v, thread_index() ^ mask) : word_from_lane(env, v, lane_index() ^ mask);
}

INLINE u32 warp_index(Env env) { return thread_index() / 32; }

INLINE u32 lanes_where(Env env, bool v) {
    u32 bits = (u32)v << lane_index();
    UNROLLED(i, 5) bits |= word_across(env, bits, 1u << i);
    return bits;
}

#endif

INLINE float from_lane(Env env, float v, u32 lane) { return as_float(word_from_lane(env, as_uint(v), lane)); }
INLINE float across(Env env, float v, u32 mask) { return as_float(word_across(env, as_uint(v), mask)); }
