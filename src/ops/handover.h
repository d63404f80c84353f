// On Hopper, a result whose only reader is a product with F16 weights can be written as the halves that it multiplies.
// That spares it a launch that packs. The halves, and any scales of their columns, take the result's own bytes.
#pragma once

#include "ops/builder.h"

// The product that can take the chain's result so, or nullptr. One result at a time can be on its way.
const Node *find_receiver(const Builder *b, const Chain *chain);

// Sets the builder's `handover`, and returns the chain's result as halves.
View hand_over(Builder *b, const Chain *chain, bool scaled);
