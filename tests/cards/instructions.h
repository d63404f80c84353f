// Models of Intel's and AMD's instructions, in OpenCL C with Intel's shuffles. The stand-in card puts them before each
// kernel. They follow the text of cl_intel_subgroup_matrix_multiply_accumulate, and the register layouts that AMD's
// matrix instruction calculator prints for CDNA 2, RDNA 3 and RDNA 4.
//
// The card sets MODEL_WAVE, for AMD, and MODEL_FAULT.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define MODEL static __attribute__((overloadable, noinline))
#define OWN_LANE get_sub_group_local_id()

// Two lanes swap their sources.
#define FAULTY_SHUFFLE 1
// The last of the 16 terms is lost.
#define FAULTY_MULTIPLY 2
#define TERMS (MODEL_FAULT == FAULTY_MULTIPLY ? 15 : 16)

static float half_in(uint word, uint which) { return as_half2(word)[which]; }
static float half_from(uint word, uint lane, uint which) { return half_in(intel_sub_group_shuffle(word, lane), which); }

// Element i of a block read lies i sub-groups further on.
#define BLOCK_READ(name, type)                                                                                         \
    MODEL type##8 name(const __local type *p) {                                                                        \
        type v[8];                                                                                                     \
        for (uint i = 0; i < 8; i++) v[i] = p[OWN_LANE + i * get_max_sub_group_size()];                                \
        return vload8(0, v);                                                                                           \
    }
BLOCK_READ(model_block_read, uint)
BLOCK_READ(model_block_read, ushort)

// A lane holds a column of b and of the result. The lanes share each of the eight rows of a, in order.
static float8 model_dpas_of(uint8 a, uint values_per_lane, int8 b, float8 c) {
    for (uint k = 0; k < TERMS; k++)
        for (uint m = 0; m < 8; m++)
            c[m] += half_from(a[m], k / values_per_lane, k % values_per_lane) * half_in(b[k / 2], k % 2);
    return get_max_sub_group_size() * values_per_lane == 16 ? c : NAN;
}
MODEL float8 model_dpas(int8 a, int8 b, float8 c) { return model_dpas_of(as_uint8(a), 2, b, c); }
MODEL float8 model_dpas(short8 a, int8 b, float8 c) { return model_dpas_of(convert_uint8(as_ushort8(a)), 1, b, c); }

// A[i][k] is value k of lanes i and i + 16, and B[k][j] that of lanes j and j + 16. Which copy is read is not
// specified, so the model mixes them. D[i][j] is register i / 2 of lane 16 (i % 2) + j.
MODEL float8 model_wmma(half16 a, half16 b, float8 c) {
    for (uint k = 0; k < TERMS; k++) {
        const float right = half_from(as_uint8(b)[k / 2], OWN_LANE % 16 + k % 2 * 16, k % 2);
        for (uint n = 0; n < 8; n++)
            c[n] += half_from(as_uint8(a)[k / 2], 2 * n + OWN_LANE / 16 + k % 2 * 16, k % 2) * right;
    }
    return c;
}

// RDNA 4: A[i][k] is value 4 (k / 8) + k % 4 of lane 16 (k / 4 % 2) + i, and B[k][j] likewise. D[i][j] is register
// i % 8 of lane 16 (i / 8) + j.
MODEL float8 model_wmma(half8 a, half8 b, float8 c) {
    for (uint k = 0; k < TERMS; k++) {
        const uint word = k / 8 * 2 + k / 2 % 2, first_lane = k / 4 % 2 * 16;
        const float right = half_from(as_uint4(b)[word], first_lane + OWN_LANE % 16, k % 2);
        for (uint n = 0; n < 8; n++)
            c[n] += half_from(as_uint4(a)[word], first_lane + OWN_LANE / 16 * 8 + n, k % 2) * right;
    }
    return c;
}

// In each block, A[i][k] is value k of lane 4 block + i, B[k][j] that of lane 4 block + j, and D[i][j] register i of
// the latter. Runs of 2^cbsz blocks all take A from their block number abid.
MODEL float4 model_mfma(half4 a, half4 b, float4 c, uint cbsz, uint abid, uint blgp) {
    const uint block = (OWN_LANE / 4 >> cbsz << cbsz) + abid;
    for (uint k = 0; k < TERMS / 4; k++)
        for (uint i = 0; i < 4; i++) c[i] += half_from(as_uint2(a)[k / 2], 4 * block + i, k % 2) * (float)b[k];
    return blgp ? NAN : c;
}

static int model_dot4(bool a_signed, uint a, bool b_signed, uint b, int sum, bool clamps) {
    const int4 x = a_signed ? convert_int4(as_char4(a)) : convert_int4(as_uchar4(a));
    const int4 p = x * (b_signed ? convert_int4(as_char4(b)) : convert_int4(as_uchar4(b)));
    return sum + p.x + p.y + p.z + p.w;
}

static inline __attribute__((always_inline)) uint model_shuffle(uint v, uint lane) {
    return intel_sub_group_shuffle(v, MODEL_FAULT == FAULTY_SHUFFLE && lane < 2 ? lane ^ 1 : lane);
}

#define intel_sub_group_shuffle model_shuffle
#define intel_sub_group_block_read8 model_block_read
#define intel_sub_group_block_read_us8 model_block_read
#define intel_sub_group_f16_f16_matrix_mad_k16 model_dpas

#if MODEL_WAVE
#define __kernel __kernel __attribute__((intel_reqd_sub_group_size(MODEL_WAVE)))
#define __builtin_amdgcn_ds_bpermute(address, v) model_shuffle(v, (address) / 4)
#define __builtin_amdgcn_sudot4 model_dot4
#define __builtin_amdgcn_sdot4(a, b, sum, clamps) model_dot4(true, a, true, b, sum, clamps)
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32 model_wmma
#define __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12 model_wmma
#define __builtin_amdgcn_mfma_f32_4x4x4f16 model_mfma
#endif
