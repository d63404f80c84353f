#pragma once
#include "args/operand.h"

#define STREAMS 4u
#define MIXTURE_SIZE (STREAMS * STREAMS)

// A token's logits, and the biases, start with two runs of STREAMS values that other ops use. Each run has a scale.
#define MIXTURE_RUN 2u

typedef struct {
    Operand logits, scales, biases, result;
    float epsilon;
    u32 rounds, tokens, unused;
} BalanceArgs;
