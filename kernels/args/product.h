#pragma once
#include "args/choice.h"
#include "args/steps.h"

// Products that share an input run as one launch. A GATED launch has two, and the second is an operand of the first.
#define MAX_MATRICES 3

enum { NO_NORM, RMS_NORM, LAYER_NORM };
enum { JOIN_SUM, JOIN_PRODUCT, JOIN_SIGMOID_GATE };

// The forms in which products take their input. A record is one tile's length of one column.
enum {
    PACK_BYTES,  // records of int8, with a scale and a sum for every 16
    PACK_FLOATS, // records of F32
    PACK_HALVES, // records of F16, as uint4 [8 pairs of steps][4 quarters]
    PACK_IMAGE,  // an image of F16: see image.h
    PACK_LINES   // the same, with each slab's values in their own order
};

#define BYTE_RECORD 384u
#define HALF_RECORD 512u
#define FLOAT_RECORD 1024u
#define FLOAT_CHUNK 128u // of the length, which an F32 product stages at a time: four values for each lane
#define IMAGE_ROW 128u   // bytes of one column in one slab of an image

// Shared memory of the matrix-vector kernel: a header, any grids, the warps' rings, the records, then the partial sums.
// The header starts with two floats for each warp.
#define MATVEC_EXPERTS 192u
#define MATVEC_SIGNALS 256u
#define MATVEC_HEADER 1024u
#define MAX_SLOTS 16

typedef struct {
    Operand x;
    Address gain, bias;
    Address kept;                     // where the normed columns go, if the launch KEEPS_INPUT
    Address other, inner_gain, scale; // of a JOIN, whose result goes to `kept` if it KEEPS_JOIN
    float epsilon, inner_epsilon;
    u32 length, other_stride;
} Input;

typedef struct {
    Address values;
    Address factors;            // a float for each column, which its sums are multiplied by
    u32 batch_columns, columns; // padded: in each batch, and in all
} Packed;

typedef struct {
    Operand weights, result;
    u32 rows;
    u32 first_band; // among those of all the launch's matrices
} Matrix;

// Expert products are batches of one column, indexed by slot and token. For many tokens these pairs are sorted by
// expert into tiles of columns.
#define PAIR_TOKEN_SHIFT 12
typedef struct {
    Operand ids;
    Address column_of_pair, pair_of_column, expert_of_tile, tile_count;
    u32 experts, unused;
} Routes;

typedef struct {
    Routes routes;
    u32 slots, tokens;
} RouteArgs;

typedef struct {
    Input input;
    Packed packed;
    Address column_of_pair;
    u32 extent[4];
} PackArgs;

typedef struct {
    Matrix matrices[MAX_MATRICES];
    Step steps[MAX_STEPS];
    Input input;
    Packed packed;
    Routes routes;
    ChoiceArgs choice;    // of the experts, if the launch CHOOSES them itself
    Address partial_sums; // [split][packed column][row of all matrices]; or the reaches, if the launch HANDS_OVER
    u32 columns, batches[2], repeats[2];
    u32 bands;  // of all matrices, counting a gated pair once
    u32 shares; // work-groups along the rows
    u32 splits; // along the length
} ProductArgs;
