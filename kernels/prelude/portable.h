// Arithmetic for any OpenCL device. Halves travel as pairs in a word, since fp16 arithmetic is optional.

// Nibble i of the selector, from 0 to 7, names the byte that becomes byte i.
INLINE u32 pick_bytes(u32 low, u32 high, u32 selector) {
    u32 picked = 0;
    UNROLLED(i, 4) {
        const u32 which = selector >> 4 * i;
        picked |= ((which & 4 ? high : low) >> 8 * (which & 3) & 255) << 8 * i;
    }
    return picked;
}

// For a constant that a loop picks bytes from.
INLINE u32 in_register(u32 value) { return value; }

// Bytes from 64 to 127 are mirrored about 64, where the top bits of the other word's bytes say so.
INLINE u32 mirror_bytes(u32 bytes, u32 top_bits) { return bytes - 2 * (bytes & (top_bits >> 7 & 0x01010101) * 63); }

// The entries for the four low nibbles, from a table of sixteen bytes that are below 128.
INLINE u32 look_up_nibbles(uint4 table, u32 nibbles) {
    const u32 low = pick_bytes(table.x, table.y, nibbles), high = pick_bytes(table.z, table.w, nibbles);
    return pick_bytes(low, high, 0x3210 | (nibbles >> 1 & 0x4444));
}

// Intel's compiler turns these four products into one instruction. AMD's older one takes only signed bytes.
INLINE i32 dot_bytes(u32 unsigned_bytes, u32 signed_bytes, i32 sum) {
#if AMD >= 0x1100
    return __builtin_amdgcn_sudot4(false, unsigned_bytes, true, signed_bytes, sum, false);
#elif AMD == 0x906 || AMD == 0x908 || AMD == 0x90a || (AMD >= 0x940 && AMD <= 0x950) || AMD >= 0x1030
    return __builtin_amdgcn_sdot4(unsigned_bytes ^ 0x80808080u, signed_bytes, sum, false) -
           __builtin_amdgcn_sdot4(0x80808080u, signed_bytes, 0, false);
#else
    const uchar4 a = as_uchar4(unsigned_bytes);
    const char4 b = as_char4(signed_bytes);
    return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
#endif
}

INLINE float low_half(u32 pair) {
    const u16 bits = (u16)pair;
    return vload_half(0, (const half *)&bits);
}

INLINE float high_half(u32 pair) { return low_half(pair >> 16); }

INLINE u32 to_halves(float low, float high) {
    u16 bits[2];
    vstore_half_rte(low, 0, (half *)bits);
    vstore_half_rte(high, 1, (half *)bits);
    return bits[0] | (u32)bits[1] << 16;
}

INLINE u32 subtract_halves(u32 a, u32 b) {
#if HALVES
    return as_uint(as_half2(a) - as_half2(b));
#else
    return to_halves(low_half(a) - low_half(b), high_half(a) - high_half(b));
#endif
}

// Both halves of v, times the low half of the second word, plus its high half.
INLINE u32 scale_halves(u32 v, u32 scale_and_addend) {
#if HALVES
    return as_uint(fma(as_half2(v), as_half2(scale_and_addend).xx, as_half2(scale_and_addend).yy));
#else
    const float scale = low_half(scale_and_addend), addend = high_half(scale_and_addend);
    return to_halves(fma(low_half(v), scale, addend), fma(high_half(v), scale, addend));
#endif
}

// Asks for 64 bytes to be brought into the device's cache.
INLINE void prefetch_line(GLOBAL const u8 *p) { prefetch(p, 64); }

// Returns the count before. Orders this thread's global accesses for other work-groups, as far as OpenCL 1.2 can. Only
// the matrix tier needs it.
INLINE u32 count_arrival(GLOBAL u32 *counter) {
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    const u32 earlier = atomic_inc(counter);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    return earlier;
}

#if MATRIX

// Each lane names a chunk of 16 bytes. As its word i, lane 4 g + t gets word t of the chunk that lane 8 i + g named.
static __attribute__((noinline)) uint4 load_fragments(Env env, LOCAL const u8 *chunk) {
    u32 w[4];
    UNROLLED(i, 4)
        w[i] = ((LOCAL const u32 *)(env.shared + word_from_lane(env, (u32)(chunk - env.shared),
                                                                8 * i + lane_index() / 4)))[lane_index() % 4];
    return make_uint4(w[0], w[1], w[2], w[3]);
}

INLINE float operand_of_pair(u32 pair, u32 i) {
    return BFLOATS ? as_float(pair >> 16 * i << 16) : low_half(pair >> 16 * i);
}

// C (16 x 8) += A (16 x 16) B (16 x 8), by a whole warp. Lane 4 g + t holds, in pairs of adjacent values:
//   a[0] row g, k = 2 t    a[1] row g + 8, k = 2 t    a[2], a[3] the same at k + 8
//   b0 column g, k = 2 t   b1 the same at k + 8
//   c[0], c[1] row g, columns 2 t and 2 t + 1         c[2], c[3] row g + 8
// This model is slow. It lets a CPU run the matrix kernels in tests.
static __attribute__((noinline)) void multiply_fragments(Env env, float *c, const u32 *a, u32 b0, u32 b1) {
    const u32 g = lane_index() / 4, t = lane_index() % 4;
    ROLLED(k, 8) {
        u32 rows[2], columns[2];
        UNROLLED(i, 2) {
            rows[i] = word_from_lane(env, k < 4 ? a[i] : a[i + 2], 4 * g + k % 4);
            columns[i] = word_from_lane(env, k < 4 ? b0 : b1, 4 * (2 * t + i) + k % 4);
        }
        UNROLLED(i, 4) {
            UNROLLED(e, 2) c[i] += operand_of_pair(rows[i / 2], e) * operand_of_pair(columns[i % 2], e);
        }
    }
}

#endif
