// SSM_CONV, with the concatenation before it if there is one: kernels/recurrence/carried_convolution.cl.
#include "ops/recurrence/recurrence.h"
#include "ops/steps.h"

#define THREADS 128
#define TURNED_SPAN ((u64)64) // tokens

bool emit_carried_convolution(Builder *b, const Fusion *fusion) {
    const Chain *chain = &fusion->after[AFTER_ANCHOR], *lookup = &fusion->before[BEFORE_LOOKUP],
                *write_back = &fusion->after[AFTER_WRITE_BACK];
    const Chain *join = &fusion->before[BEFORE_CONCATENATION];
    const View *weights = &b->nodes[chain->nodes[0]].sources[1],
               *joined = b->nodes[(join->count ? join : chain)->nodes[0]].sources;
    View history = joined[0], fresh = joined[join->count];
    if (!join->count) {
        history.extent[0] = weights->extent[0] - 1;
        fresh.extent[0] -= history.extent[0], fresh.offset += history.extent[0] * history.stride[0];
    }
    const View result = chain_result(b, chain),
               newest = write_back->count ? reshaped(&b->nodes[write_back->nodes[0]].result, history.extent) : (View){};
    const View *ids = lookup->count ? see_through_lookup(&b->nodes[lookup->nodes[0]], 2, &history) : nullptr;
    const u64 tokens = fresh.extent[0];
    const bool turns = has_dense_rows(&fresh) && tokens >= TURNED_SPAN && fresh.extent[1] % 32 == 0;
    const u64 run = turns ? TURNED_SPAN / (THREADS / 32) : tokens == 1 ? 1 : MOST_TAPS;

    start_launch(b, "carried_convolution");
    ConvolutionArgs args = {.history = operand_of(b, &history),
                            .fresh = operand_of(b, &fresh),
                            .weights = operand_of(b, weights),
                            .result = operand_of(b, &result),
                            .newest = operand_of(b, &newest),
                            .history_ids = ids ? address_of(b, ids) : 0,
                            .channels = (u32)fresh.extent[1],
                            .tokens = (u32)tokens,
                            .sequences = (u32)fresh.extent[2]};
    StepList steps = {.steps = args.steps};
    add_chain_steps(b, &steps, chain, 0, NO_NODE);
    define_steps(b, &steps);
    constant(b, "TAPS", weights->extent[0]);
    constant(b, "RUN", run);
    constant(b, "RESULT_FORMAT", result.format);
    constant(b, "PICKS_STATE", ids != nullptr);
    constant(b, "WRITES_BACK", write_back->count);
    constant(b, "EARLY", tokens == 1 && reads_all_early(b, (const View *[]){&history, weights, ids}, 3));
    constant(b, "TURNS", turns);
    const u64 runs = divide_up(turns ? round_up(tokens, TURNED_SPAN) : tokens, run);
    const Grid grid = {.groups = divide_up(runs * view_rows(&fresh), THREADS),
                       .threads = THREADS,
                       .shared_bytes = turns ? 32 * (TURNED_SPAN + MOST_TAPS) * sizeof(float) : 0};
    return submit_launch(b, grid, &args, sizeof args);
}
