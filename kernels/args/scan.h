#pragma once
#include "args/operand.h"

#define SCAN_RUN 4 // consecutive values that a thread takes

typedef struct {
    Operand source, result;
    Address totals; // of every work-group's piece, if a row has several
    u32 extent[4];
    u32 pieces, unused; // in each row
} ScanArgs;
