// Arithmetic in NVIDIA's instructions, under CUDA and OpenCL alike. portable.h says what each function means.

INLINE u32 pick_bytes(u32 low, u32 high, u32 selector) {
    asm("prmt.b32 %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(selector));
    return low;
}

// The assembler would fetch a constant anew for each pick. It does not know that work-groups have one dimension.
INLINE u32 in_register(u32 value) {
    u32 zero;
    asm("mov.u32 %0, %%tid.y;" : "=r"(zero));
    return value + zero;
}

// Left to itself, the compiler takes five instructions.
INLINE u32 mirror_bytes(u32 bytes, u32 top_bits) {
    asm("{.reg .b32 m; prmt.b32 m, %1, 0, 0xba98; lop3.b32 m, m, %0, 0x3f3f3f3f, 0x80; mad.lo.s32 %0, m, -2, %0;}"
        : "+r"(bytes)
        : "r"(top_bits));
    return bytes;
}

// A selector's top bit asks for the sign of the byte, which is zero here. So each half of the table gives only its own.
INLINE u32 look_up_nibbles(uint4 table, u32 nibbles) {
    return pick_bytes(in_register(table.x), table.y, nibbles) +
           pick_bytes(in_register(table.z), table.w, nibbles ^ 0x8888);
}

INLINE i32 dot_bytes(u32 unsigned_bytes, u32 signed_bytes, i32 sum) {
    asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
    return sum;
}

INLINE float low_half(u32 pair) {
    float v;
    asm("{.reg .f16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, l;}" : "=f"(v) : "r"(pair));
    return v;
}

INLINE float high_half(u32 pair) {
    float v;
    asm("{.reg .f16 l, h; mov.b32 {l, h}, %1; cvt.f32.f16 %0, h;}" : "=f"(v) : "r"(pair));
    return v;
}

INLINE u32 to_halves(float low, float high) {
    u32 pair;
#if PTX >= 80
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
    asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(pair)
        : "f"(low), "f"(high));
#endif
    return pair;
}

INLINE u32 subtract_halves(u32 a, u32 b) {
    asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
}

INLINE u32 scale_halves(u32 v, u32 scale_and_addend) {
    asm("{.reg .f16 l, h; .reg .b32 s, a; mov.b32 {l, h}, %1; mov.b32 s, {l, l}; mov.b32 a, {h, h};"
        " fma.rn.f16x2 %0, %0, s, a;}"
        : "+r"(v)
        : "r"(scale_and_addend));
    return v;
}

INLINE void prefetch_line(GLOBAL const u8 *p) { asm volatile("prefetch.global.L2 [%0];" ::"l"(p)); }

#if MATRIX

#if BFLOATS
#define OPERAND_TYPES ".bf16.bf16"
#else
#define OPERAND_TYPES ".f16.f16"
#endif

INLINE u32 count_arrival(GLOBAL u32 *counter) {
    u32 earlier;
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(earlier) : "l"(counter) : "memory");
    return earlier;
}

INLINE uint4 load_fragments(Env env, LOCAL const u8 *chunk) {
    u32 w[4];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "r"(shared_address(chunk))
                 : "memory");
    return make_uint4(w[0], w[1], w[2], w[3]);
}

INLINE void multiply_fragments(Env env, float *c, const u32 *a, u32 b0, u32 b1) {
#if PTX >= 80
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32" OPERAND_TYPES
                 ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
    UNROLLED(i, 2) {
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                     : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i ? b1 : b0));
    }
#endif
}

#endif
