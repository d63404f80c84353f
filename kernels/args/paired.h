#pragma once
#include "args/operand.h"

// The first two give one result for each row, and the others one for each value.
enum { PAIRED_MATCHES, PAIRED_LOSS, PAIRED_LOSS_BACK, PAIRED_RMS_NORM_BACK, PAIRED_SOFT_MAX_BACK };

typedef struct {
    Operand x, y, result;
    Address gradient; // of the loss
    u32 extent[4];
    float parameter; // the norm's epsilon, or the softmax's scale
    float share;     // of each row in the loss
} PairedArgs;
