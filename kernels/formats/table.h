// Every element format, for host and kernels. A new block format is one row here and one header beside this file.
#pragma once

// Name, bytes.
#define DENSE_FORMATS(ROW)                                                                                             \
    ROW(F32, 4) ROW(F16, 2) ROW(BF16, 2) ROW(F8_E4M3, 1) ROW(I8, 1) ROW(I16, 2) ROW(I32, 4) ROW(I64, 8)

// A block is a head of scales, one or two planes of bit fields, and a tail of scales. A weight's fields, put through
// the codebook if there is one, give its unsigned level, and weight = scale * (level - zero) + addend.
// A block whose weights share their bits has no planes: its header finds the levels in its body, which is the
// longer of its head and its tail.
// clang-format off
#define BLOCK_FORMATS(ROW) \
    /*  name     prefix       weights  bytes head tail low high zero codebook */ \
    ROW(Q4_0,    q4_0,    SHAPE(32,    18,   2,   0,   4,  0,   8,   0)) \
    ROW(Q4_1,    q4_1,    SHAPE(32,    20,   4,   0,   4,  0,   0,   0)) \
    ROW(Q5_0,    q5_0,    SHAPE(32,    22,   2,   0,   4,  1,   16,  0)) \
    ROW(Q5_1,    q5_1,    SHAPE(32,    24,   4,   0,   4,  1,   0,   0)) \
    ROW(Q8_0,    q8_0,    SHAPE(32,    34,   2,   0,   8,  0,   128, 0)) \
    ROW(Q2_K,    q2_k,    SHAPE(256,   84,   16,  4,   2,  0,   0,   0)) \
    ROW(Q3_K,    q3_k,    SHAPE(256,   110,  0,   14,  2,  1,   4,   0)) \
    ROW(Q4_K,    q4_k,    SHAPE(256,   144,  16,  0,   4,  0,   0,   0)) \
    ROW(Q5_K,    q5_k,    SHAPE(256,   176,  16,  0,   4,  1,   0,   0)) \
    ROW(Q6_K,    q6_k,    SHAPE(256,   210,  0,   18,  4,  2,   32,  0)) \
    ROW(MXFP4,   mxfp4,   SHAPE(32,    17,   1,   0,   4,  0,   12,  1)) \
    ROW(NVFP4,   nvfp4,   SHAPE(64,    36,   4,   0,   4,  0,   12,  1)) \
    ROW(IQ4_NL,  iq4_nl,  SHAPE(32,    18,   2,   0,   4,  0,   128, 1)) \
    ROW(IQ4_XS,  iq4_xs,  SHAPE(256,   136,  8,   0,   4,  0,   128, 1)) \
    ROW(Q1_0,    q1_0,    SHAPE(128,   18,   2,   0,   1,  0,   0,   0)) \
    ROW(Q2_0,    q2_0,    SHAPE(64,    18,   2,   0,   2,  0,   1,   0)) \
    ROW(TQ2_0,   tq2_0,   SHAPE(256,   66,   0,   2,   2,  0,   1,   0)) \
    ROW(TQ1_0,   tq1_0,   SHAPE(256,   54,   52,  2,   0,  0,   1,   0)) \
    ROW(IQ1_S,   iq1_s,   SHAPE(256,   50,   2,   48,  0,  0,   9,   0)) \
    ROW(IQ1_M,   iq1_m,   SHAPE(256,   56,   56,  0,   0,  0,   9,   0)) \
    ROW(IQ2_XXS, iq2_xxs, SHAPE(256,   66,   2,   64,  0,  0,   64,  0)) \
    ROW(IQ2_XS,  iq2_xs,  SHAPE(256,   74,   2,   72,  0,  0,   64,  0)) \
    ROW(IQ2_S,   iq2_s,   SHAPE(256,   82,   2,   80,  0,  0,   64,  0)) \
    ROW(IQ3_XXS, iq3_xxs, SHAPE(256,   98,   2,   96,  0,  0,   64,  0)) \
    ROW(IQ3_S,   iq3_s,   SHAPE(256,   110,  2,   108, 0,  0,   64,  0))
// clang-format on

// OpenCL C has no variadic macros.
#define SHAPE(weights, bytes, head, tail, low, high, zero, codebook)                                                   \
    {weights, bytes, head, tail, low, high, zero, codebook}
#define DENSE_ID(name, bytes) FORMAT_##name,
#define BLOCK_ID(name, prefix, shape) FORMAT_##name,
typedef enum { FORMAT_NONE, DENSE_FORMATS(DENSE_ID) BLOCK_FORMATS(BLOCK_ID) FORMAT_COUNT } Format;

typedef struct {
    u32 weights, bytes, head, tail, low_bits, high_bits, zero, codebook;
} BlockShape;

// Repacked weights form tiles of one band of rows by TILE_LENGTH columns. A row may end in a tile of fewer quarters.
#define BAND_ROWS 16u
#define TILE_LENGTH 256u
#define QUARTER_LENGTH 64u
