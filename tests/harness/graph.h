// What a case's builder works with. It makes one graph in host memory; the runner copies that to the device.
#pragma once

#include "values.h"

enum { MAX_SLOTS = 512, MAX_KEPT = 32, MAX_RESULTS = 128 };

typedef enum Role {
    COMPUTED,
    INPUT,  // Made anew for each step.
    WEIGHT, // Kept between steps, in a buffer whose usage is WEIGHTS.
    STATE,  // Kept between steps, in a plain buffer, as a cache is.
} Role;

typedef enum Layout {
    DENSE,
    PADDED,     // A window into a larger tensor, aligned to no more than one element or block.
    PERMUTED,   // Dimensions 1 and 2 are swapped in memory.
    TRANSPOSED, // Dimensions 0 and 1 are swapped in memory.
} Layout;

// A weight or a state. Every step must ask for the same ones in the same order.
typedef struct Kept {
    Role role;
    bool written;
    Tensor host;
    Tensor device;
} Kept;

typedef struct Slot {
    Tensor *host;
    Tensor *device;
    Role role;
    Kept *kept;
    bool compared;
} Slot;

struct Graph {
    struct ggml_context *ctx;
    int step;
    Random random;
    // A builder may set this to act on the placed tensors before anything is computed.
    void (*prepare)(Graph *g);

    Kept *kept;
    int kept_count;
    Slot slots[MAX_SLOTS];
    int slot_count;
    Tensor *results[MAX_RESULTS];
    int result_count;
};

// Leaves come filled with random values, from -1 to 1 unless a range is given.
Tensor *input(Graph *g, Type type, const int64_t ne[GGML_MAX_DIMS]);
Tensor *operand(Graph *g, Type type, const int64_t ne[GGML_MAX_DIMS], Layout layout);
Tensor *kept(Graph *g, Role role, Type type, const int64_t ne[GGML_MAX_DIMS], float low, float high);
Tensor *matrix(Graph *g, Type type, int64_t depth, int64_t rows);
Tensor *gain(Graph *g, int64_t width);
Tensor *bias(Graph *g, int64_t width);
// An input of random indices below `bound`. No row repeats an index unless it is longer than `bound`.
Tensor *indices(Graph *g, Type type, const int64_t ne[GGML_MAX_DIMS], int64_t bound);
// Fills an input again, or the input behind a view, and returns `t`.
Tensor *within(Graph *g, Tensor *t, float low, float high);

// These apply a new weight to `x`.
Tensor *rms_normed(Graph *g, Tensor *x, float eps);
Tensor *project(Graph *g, Type type, Tensor *x, int64_t rows);
Tensor *biased(Graph *g, Tensor *x);

// Adds `t` and what it needs to the graph now, to fix the order of the nodes.
void schedule(Graph *g, Tensor *t);
// Schedules `t` and has the whole tensor that holds it compared. Other leaves must stay unchanged.
void expect(Graph *g, Tensor *t);
// Ends the graph with an unrelated node. The sources of a last node must be written, which bars fusing them with it.
void end_with_filler(Graph *g);

// The tensor that `t` is a view of, or else `t`.
Tensor *owner(Tensor *t);
// Finds the slot of a tensor of `g->ctx`, making one if need be.
Slot *slot_of(Graph *g, Tensor *t);
