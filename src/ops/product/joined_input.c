#include "ops/product/joined_input.h"

void describe_join(Builder *b, const Fusion *fusion, Input *input) {
    const Chain *chain = &fusion->before[BEFORE_JOIN], *gate = &fusion->before[BEFORE_OTHER];
    const Node *first = &b->nodes[chain->nodes[0]], *end = &b->nodes[chain_end(chain)];
    const bool scaled = view_elements(&end->sources[1]) == 1;
    const u32 at = chain->count - 1 - scaled;
    const Node *join = &b->nodes[chain->nodes[at]];
    const bool normed = at > 0, gained = at > 1;
    const u32 side =
        normed ? join->sources[1].producer == chain->nodes[at - 1] : join->sources[0].producer == chain_end(gate);
    const View *x = normed ? &first->sources[0] : &join->sources[side],
               *other = gate->count ? &b->nodes[gate->nodes[0]].sources[0] : &join->sources[!side];
    input->x.at = address_of(b, x), input->other = address_of(b, other);
    input->other_stride = is_contiguous(other) ? 0 : (u32)other->stride[1];
    if (normed) input->inner_epsilon = float_parameter(first, 0);
    if (gained) input->inner_gain = address_of(b, &b->nodes[chain->nodes[1]].sources[1]);
    if (fusion->keeps_join) input->kept = address_of(b, &end->result);
    if (scaled) input->scale = address_of(b, &end->sources[1]);
    constant(b, "JOIN", join->op == OP_ADD ? JOIN_SUM : gate->count ? JOIN_SIGMOID_GATE : JOIN_PRODUCT);
    constant(b, "INNER_NORM", normed);
    constant(b, "INNER_LANES", normed && view_rows(x) > 1 ? x->extent[0] / 8 : 0);
    constant(b, "INNER_GAIN", gained);
    constant(b, "OTHER_RUN", is_contiguous(other) ? 0 : other->extent[0]);
    constant(b, "SCALES_JOIN", scaled);
    constant(b, "KEEPS_JOIN", fusion->keeps_join);
}
