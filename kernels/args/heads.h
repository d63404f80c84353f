#pragma once
#include "args/operand.h"

// Up to three jobs, for queries, keys and values, each of which norms, rotates and stores its heads.
#define MAX_JOBS 3

// The constants JOB_0 to JOB_2 each hold one code: the source's format in the low byte, then these.
enum {
    JOB_MIXED_SHIFT = 24, // log2 of the length of its Hadamard transforms; 0 for none
    JOB_NORMS = 1 << 16,
    JOB_GAINS = 1 << 17,
    JOB_ROTATES = 1 << 18,
    JOB_SCATTERS = 1 << 19,  // a token's result goes to the row that `by_token` names
    JOB_SCALES = 1 << 20,    // or is multiplied by the number there
    JOB_REVERSES = 1 << 21,  // it rotates the other way
    JOB_NORMS_LAST = 1 << 22 // it rotates before it norms
};

typedef struct {
    Operand source, result; // by element, head, token and batch
    Address gain, by_token;
    float epsilon;
    u32 size, heads, unused;
} HeadJob;

// The constant SECTIONS: how the pairs are dealt to a token's four positions, if it has more than one.
enum {
    SECTIONS_NONE,
    SECTIONS_IN_ORDER,
    SECTIONS_RESTARTING, // in order, and each starts again from the highest frequency
    SECTIONS_INTERLEAVED
};

// The jobs that rotate do so alike.
typedef struct {
    Address positions, factors;
    float log2_step, frequency_scale, extrapolation, magnitude, ramp_start, ramp_slope;
    u32 pairs, tokens;
    u16 sections[4]; // in pairs
} Rotation;

typedef struct {
    HeadJob jobs[MAX_JOBS];
    Rotation rotation;
    u32 tokens;
    u32 shares; // work-groups for each token
} HeadsArgs;
