// A router's choice of experts: kernels/common/choice.h. It has two chains:
//   ranking   SOFT_MAX or SIGMOID, if any; ADD of a bias that only the order sees, if any; ARGSORT
//   weighing  GET_ROWS; SOFT_MAX, or SUM_ROWS, CLAMP and DIV; SCALE
// In a fusion of FORM_CHOICE they are after[0] and after[1], and in a product that `chooses` before[1] and before[2].
#pragma once

#include "args/choice.h"
#include "ops/builder.h"

#define MOST_CHOICES 512 // experts to choose among

// For the launch being drafted.
ChoiceArgs describe_choice(Builder *b, const Chain chains[2]);

// Notes its writes, since its fusion may have more launches.
bool emit_choice(Builder *b, const Chain chains[2]);
