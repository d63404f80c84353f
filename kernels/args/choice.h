#pragma once
#include "args/operand.h"

// How a router's logits become scores, and how the chosen scores become weights.
enum { SCORES_AS_GIVEN, SCORES_BY_SOFTMAX, SCORES_BY_SIGMOID };
enum { WEIGHTS_AS_GIVEN, WEIGHTS_BY_SOFTMAX, WEIGHTS_BY_SUM };

#define RANKING_BYTES 16u // of shared memory, for each expert
#define HEAT 32u          // experts, of which at most half are finalists

// All are contiguous, with a row for each token.
typedef struct {
    Address logits, bias, order, weights;
    u32 chosen;
    float least_sum, most_sum, scale, addend, unused;
} ChoiceArgs;
