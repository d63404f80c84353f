#include "ops/handover.h"

#include "base/settings.h"
#include "ops/product/product.h"
#include "ops/steps.h"

#define FEWEST_COLUMNS 64

// A trial compares results as the host would see them.
const Node *find_receiver(const Builder *b, const Chain *chain) {
    const Node *last = &b->nodes[chain_end(chain)];
    if (!b->adapter->wgmma || !enabled(FEATURE_FUSION) || b->adapter->on_trial || b->handover.halves.format ||
        last->kept || last->uses != 1 || last->result.format != FORMAT_F32 || !is_contiguous(&last->result))
        return nullptr;
    const Node *product = &b->nodes[last->first_reader];
    const View *input = &product->sources[1];
    return product->op == OP_MUL_MAT && input->producer == chain_end(chain) && takes_halves(product) &&
                   is_contiguous(input) && view_elements(input) == view_elements(&last->result) &&
                   has_aligned_runs(input) && input->extent[1] >= FEWEST_COLUMNS && view_rows(input) == input->extent[1]
               ? product
               : nullptr;
}

static View as_halves(View view) {
    view.format = FORMAT_F16;
    return reshaped(&view, view.extent);
}

View hand_over(Builder *b, const Chain *chain, bool scaled) {
    const View *input = &find_receiver(b, chain)->sources[1];
    b->handover = (Handover){.halves = as_halves(*input)};
    if (scaled) b->handover.scales = *input, b->handover.scales.offset = view_range(&b->handover.halves).end;
    return as_halves(chain_result(b, chain));
}
