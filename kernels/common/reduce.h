// Sums and maxima over lanes or a work-group. Every thread gets the result, and the order is fixed.

enum { SUM, MAXIMUM };

INLINE float combine(u32 how, float a, float b) { return how == SUM ? a + b : fmax(a, b); }

// Over aligned runs of `lanes` lanes.
INLINE float reduce_lanes(Env env, u32 how, u32 lanes, float v) {
    UNROLLED(i, 5) {
        if (1u << i < lanes) v = combine(how, v, across(env, v, 1u << i));
    }
    return v;
}

// `slots` has a float for each warp. A barrier stands between filling and combining them, and before their next use.
INLINE void fill_slots(Env env, u32 how, LOCAL float *slots, float v) {
    v = reduce_lanes(env, how, 32, v);
    if (lane_index() == 0) slots[thread_index() / 32] = v;
}

INLINE float combine_slots(u32 how, LOCAL const float *slots) {
    float v = slots[0];
    UNROLLED(i, WARPS - 1) v = combine(how, v, slots[i + 1]);
    return v;
}

INLINE float reduce_group(Env env, u32 how, LOCAL float *slots, float v) {
    fill_slots(env, how, slots, v);
    group_barrier();
    return combine_slots(how, slots);
}

// Magnitudes as integers: their maximum keeps a NaN, which fmax would drop.
INLINE u32 magnitude_bits(float v) { return as_uint(v) & 0x7fffffffu; }

// The power of two that, divided out, brings a magnitude into [2^14, 2^15), the top of the halves' range.
INLINE float half_range_scale(float top) { return as_float((u32)max((i32)(magnitude_bits(top) >> 23) - 14, 1) << 23); }
INLINE float inverse_power_of_two(float power) { return as_float((254u << 23) - as_uint(power)); }
