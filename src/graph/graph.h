// Kiln's form of a graph: only nodes that do work, in the host's order, with views folded into their operands.
#pragma once

#include <string.h>

#include "args/steps.h"
#include "base/alloc.h"
#include "base/hash.h"
#include "graph/view.h"

// The ops that are not elementwise steps: ggml's name, the family that runs it, its most sources, and its parameter
// words.
// clang-format off
#define OTHER_OPS(ROW) \
    ROW(CPY,               map,        1, 0) \
    ROW(CONT,              map,        1, 0) \
    ROW(DUP,               map,        1, 0) \
    ROW(REPEAT,            map,        1, 0) \
    ROW(GET_ROWS,          map,        2, 0) \
    ROW(SET_ROWS,          map,        2, 0) \
    ROW(RMS_NORM,          rows,       1, 1) \
    ROW(NORM,              rows,       1, 1) \
    ROW(L2_NORM,           rows,       1, 1) \
    ROW(SOFT_MAX,          rows,       3, 2) \
    ROW(SUM_ROWS,          rows,       1, 0) \
    ROW(MEAN,              rows,       1, 0) \
    ROW(ARGSORT,           sort,       1, 1) \
    ROW(IM2COL,            patch,      2, 7) \
    ROW(IM2COL_3D,         patch,      2, 10) \
    ROW(COL2IM_1D,         patch,      1, 3) \
    ROW(POOL_1D,           patch,      1, 4) \
    ROW(POOL_2D,           patch,      1, 7) \
    ROW(SSM_CONV,          patch,      2, 0) \
    ROW(CONV_2D_DW,        patch,      2, 6) \
    ROW(CONV_2D,           patch,      2, 6) \
    ROW(CONV_3D,           patch,      2, 12) \
    ROW(CONV_TRANSPOSE_1D, patch,      2, 3) \
    ROW(CONV_TRANSPOSE_2D, patch,      2, 1) \
    ROW(CONCAT,            gather,     2, 1) \
    ROW(PAD,               gather,     1, 9) \
    ROW(PAD_REFLECT_1D,    gather,     1, 2) \
    ROW(ROLL,              gather,     1, 4) \
    ROW(TRI,               gather,     1, 1) \
    ROW(DIAG,              gather,     1, 0) \
    ROW(DIAG_MASK_INF,     gather,     1, 1) \
    ROW(DIAG_MASK_ZERO,    gather,     1, 1) \
    ROW(SET,               gather,     2, 5) \
    ROW(ACC,               gather,     2, 5) \
    ROW(ARANGE,            gather,     0, 3) \
    ROW(TIMESTEP_EMBEDDING, gather,     1, 2) \
    ROW(XIELU,             gather,     1, 4) \
    ROW(UPSCALE,           gather,     1, 1) \
    ROW(WIN_PART,          gather,     1, 3) \
    ROW(WIN_UNPART,        gather,     1, 1) \
    ROW(GET_REL_POS,       gather,     1, 0) \
    ROW(ADD_REL_POS,       gather,     3, 1) \
    ROW(DSV4_HC_PRE,       gather,     2, 2) \
    ROW(DSV4_HC_POST,      gather,     4, 0) \
    ROW(REPEAT_BACK,       gather,     1, 0) \
    ROW(GET_ROWS_BACK,     gather,     2, 0) \
    ROW(OPT_STEP_SGD,      gather,     3, 0) \
    ROW(OPT_STEP_ADAMW,    gather,     5, 0) \
    ROW(SSM_SCAN,          recurrence, 7, 1) \
    ROW(GATED_DELTA_NET,   recurrence, 6, 1) \
    ROW(GATED_LINEAR_ATTN, recurrence, 5, 1) \
    ROW(RWKV_WKV6,         recurrence, 6, 0) \
    ROW(RWKV_WKV7,         recurrence, 7, 0) \
    ROW(TOP_K,             sort,       1, 0) \
    ROW(SUM,               regrouped,  1, 0) \
    ROW(ARGMAX,            regrouped,  1, 0) \
    ROW(GROUP_NORM,        regrouped,  1, 2) \
    ROW(RMS_NORM_BACK,     paired,     2, 1) \
    ROW(SOFT_MAX_BACK,     paired,     2, 1) \
    ROW(CROSS_ENTROPY_LOSS, paired,     2, 0) \
    ROW(CROSS_ENTROPY_LOSS_BACK, paired,     3, 0) \
    ROW(COUNT_EQUAL,       paired,     2, 0) \
    ROW(CUMSUM,            scan,       1, 0) \
    ROW(SOLVE_TRI,         solve,      2, 0) \
    ROW(DSV4_HC_COMB,      balance,    3, 2) \
    ROW(LIGHTNING_INDEXER, indexer,    4, 0) \
    ROW(TOP_K_MASK,        picks,      5, 0) \
    ROW(ROPE,              rope,       3, 16) \
    ROW(ROPE_BACK,         rope,       3, 16) \
    ROW(HADAMARD,          hadamard,   1, 0) \
    ROW(MUL_MAT,           product,    2, 4) \
    ROW(MUL_MAT_ID,        product,    3, 4) \
    ROW(OUT_PROD,          outer,      2, 0) \
    ROW(FLASH_ATTN_EXT,    attention,  5, 5)
// clang-format on

// A step's op has the step's number.
#define OP_ID(name, ...) OP_##name,
typedef enum { OP_UNKNOWN, STEP_OPS(OP_ID) OTHER_OPS(OP_ID) OP_COUNT } Op;

// AdamW also writes two of its sources, the moments. So that a node writes only its result, each gets a node of its own
// before the step's, with the moment's order, 1 or 2, as its parameter.
#define ADAM_MOMENTS 2
static inline u32 moment_source(u32 order) { return 1 + order; }

#define MAX_SOURCES 7
#define MAX_PARAMETERS 16

typedef struct {
    i32 parameters[MAX_PARAMETERS];
    u16 op;
    u16 kept;         // the result must be at its address afterwards; otherwise only this graph's nodes read it
    u32 source_count; // up to the last that is present
    u32 uses;         // sources that view the result
    i32 first_reader;
    View result, sources[MAX_SOURCES]; // last, so that a graph's key can leave out the absent ones
} Node;

typedef struct {
    LIST(Node) nodes;
    LIST(const char *) names; // of the results; the host's, valid during its call
} Graph;

static inline bool is_step(Op op) { return op != OP_UNKNOWN && op < (Op)STEP_COUNT; }
static inline bool picks_operand(Op op) { return op == OP_ADD_ID || op == OP_MUL_PICKED; }
static inline bool is_copy(Op op) { return op == OP_CPY || op == OP_CONT || op == OP_DUP; }
static inline bool is_product(Op op) { return op == OP_MUL_MAT || op == OP_MUL_MAT_ID; }

static inline float float_parameter(const Node *node, int i) {
    float value;
    memcpy(&value, &node->parameters[i], sizeof value);
    return value;
}

const char *op_name(Op op);

// Of all that its plan depends on, addresses included.
Hash graph_key(const Graph *graph);
