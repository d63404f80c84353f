// A product whose matrix the host has marked as Hadamard's. It runs as a job of kernels/attention/heads.cl.
#include "ops/attention/heads.h"
#include "ops/ops.h"

// Only products that suit this family become HADAMARD.
static const char *never_refused(const Node *) { return nullptr; }

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const HeadWork work = {.hadamard = node, .source = node->sources[0], .result = node->result};
    return emit_heads(b, &work, 1);
}

const Family hadamard_family = {never_refused, emit};
