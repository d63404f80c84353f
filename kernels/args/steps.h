// Elementwise ops. Any kernel applies a list of them to its results, and a lone op is a list of one.
#pragma once
#include "args/operand.h"

// ggml's name, the kind, the number of float parameters, and the result for value x, operand y and parameters p and q.
// clang-format off
#define STEP_OPS(ROW) \
    ROW(ADD,         BINARY, 0, x + y) \
    ROW(ADD1,        BINARY, 0, x + y) \
    ROW(ADD_ID,      PICKED, 0, x + y) \
    ROW(SUB,         BINARY, 0, x - y) \
    ROW(MUL,         BINARY, 0, x * y) \
    ROW(MUL_PICKED,  PICKED, 0, x * y) /* Kiln's own: see plan/rewrite.c */ \
    ROW(DIV,         BINARY, 0, x / y) \
    ROW(SILU_BACK,   BINARY, 0, x * sigmoid(y) * (1 + y * sigmoid(-y))) \
    ROW(SIGMOID_BACK, BINARY, 0, x * sigmoid(y) * sigmoid(-y)) \
    ROW(SCALE,       UNARY,  2, x * p + q) \
    ROW(CLAMP,       UNARY,  2, fmax(fmin(x, q), p)) \
    ROW(LEAKY_RELU,  UNARY,  1, x > 0 ? x : x * p) \
    ROW(FILL,        UNARY,  1, p) \
    ROW(SQR,         UNARY,  0, x * x) \
    ROW(SQRT,        UNARY,  0, sqrt(x)) \
    ROW(LOG,         UNARY,  0, log(x)) \
    ROW(SIN,         UNARY,  0, sin(x)) \
    ROW(COS,         UNARY,  0, cos(x)) \
    ROW(ABS,         UNARY,  0, fabs(x)) \
    ROW(SGN,         UNARY,  0, x > 0 ? 1.0f : x < 0 ? -1.0f : 0.0f) \
    ROW(NEG,         UNARY,  0, -x) \
    ROW(STEP,        UNARY,  0, x > 0 ? 1.0f : 0.0f) \
    ROW(TANH,        UNARY,  0, tanh(x)) \
    ROW(ELU,         UNARY,  0, x > 0 ? x : expm1(x)) \
    ROW(RELU,        UNARY,  0, fmax(x, 0.0f)) \
    ROW(SIGMOID,     UNARY,  0, sigmoid(x)) \
    ROW(GELU,        UNARY,  0, gelu(x)) \
    ROW(GELU_QUICK,  UNARY,  0, x * sigmoid(1.702f * x)) \
    ROW(GELU_ERF,    UNARY,  0, gelu_erf(x)) \
    ROW(SILU,        UNARY,  0, x * sigmoid(x)) \
    ROW(HARDSWISH,   UNARY,  0, x * hard_sigmoid(x)) \
    ROW(HARDSIGMOID, UNARY,  0, hard_sigmoid(x)) \
    ROW(EXP,         UNARY,  0, exp(x)) \
    ROW(EXPM1,       UNARY,  0, expm1(x)) \
    ROW(SOFTPLUS,    UNARY,  0, softplus(x)) \
    ROW(FLOOR,       UNARY,  0, floor(x)) \
    ROW(CEIL,        UNARY,  0, ceil(x)) \
    ROW(ROUND,       UNARY,  0, round(x)) \
    ROW(TRUNC,       UNARY,  0, trunc(x)) \
    ROW(REGLU,       GATE,   0, fmax(x, 0.0f) * y) \
    ROW(GEGLU,       GATE,   0, gelu(x) * y) \
    ROW(GEGLU_ERF,   GATE,   0, gelu_erf(x) * y) \
    ROW(GEGLU_QUICK, GATE,   0, x * sigmoid(1.702f * x) * y) \
    ROW(SWIGLU,      GATE,   0, x * sigmoid(x) * y) \
    ROW(SWIGLU_CLAMP, GATE,  2, fmin(x, q) * sigmoid(fmin(x, q)) * fmax(fmin(y, q), -q)) \
    ROW(SWIGLU_OAI,  GATE,   2, fmin(x, q) * sigmoid(p * fmin(x, q)) * (fmax(fmin(y, q), -q) + 1))
// clang-format on

#define STEP_ID(name, kind, parameters, result) STEP_##name,
enum { STEP_NONE, STEP_OPS(STEP_ID) STEP_COUNT };

#define MAX_STEPS 6

// The constants STEP_0 to STEP_5 each hold one code: an op in the low byte, then these.
enum {
    STEP_FORMAT_SHIFT = 8,  // of the operand; none if there is nothing to load
    STEP_OWNER_SHIFT = 16,  // which of a launch's results the step applies to
    STEP_SWAPPED = 1 << 20, // the running value is y and the operand x
    STEP_REPEATS = 1 << 21, // the operand is tiled over the result
    STEP_PICKS = 1 << 22,   // the operand's row comes from an index
    STEP_JOINS = 1 << 23    // the operand is the launch's other result
};

typedef struct {
    Operand operand;
    u32 extent[4];
    float p, q;
} Step;
