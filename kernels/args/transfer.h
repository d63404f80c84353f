#pragma once
#include "args/operand.h"

typedef struct {
    Address from, to;
    u32 length, bands;
} RepackArgs;

#define MAX_PIECES 16

typedef struct {
    Address from, to;
    u32 bytes, first_group;
} Piece;

#define SCATTER_THREADS 256u

typedef struct {
    Piece pieces[MAX_PIECES];
} ScatterArgs;

#define READ_VECTORS 8

typedef struct {
    Address memory;
} ReadArgs;
