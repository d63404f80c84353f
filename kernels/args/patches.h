#pragma once
#include "args/operand.h"

// What is made of the patch of an image that lies under a result.
enum {
    PATCH_UNFOLD,      // one channel for each of its values
    PATCH_FOLD,        // the sum of what an unfolding took from here
    PATCH_DEPTHWISE,   // a weighted sum within a channel
    PATCH_MAXIMUM,     // the largest value
    PATCH_MEAN,        // padding counts as zeros
    PATCH_INSIDE_MEAN, // padding does not count
    PATCH_CONVOLVE     // a weighted sum over all channels
};

enum { AXIS_WIDTH, AXIS_HEIGHT, AXIS_DEPTH, AXIS_CHANNEL, AXIS_BATCH, AXIS_COUNT };

// Strides are in bytes. Weights have their output channels along the batch axis.
typedef struct {
    Address at;
    u64 stride[AXIS_COUNT];
    u32 extent[AXIS_COUNT], unused;
} Volume;

// What an unfolded position or channel adds to a point of the image, and to its address. Either may wrap around.
typedef struct {
    u64 offset;
    u32 i[4];
} Share;

typedef struct {
    Volume image, weights, result; // absent weights still give the patch's size
    i32 step[3], pad[3], dilation[3];
    u32 count; // of threads; for a convolution or an unfolding, of results in one channel
} PatchArgs;
