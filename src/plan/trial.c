#include "plan/trial.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "driver/tier.h"
#include "ops/ops.h"

// Different kernels round their inputs differently, which gives squared errors of about 1e-4 of the squared values. A
// few huge values can hide all others from that measure, so those that stray are counted too.
#define MOST_SQUARED_ERROR 1e-2
#define MOST_ROUNDED_ERROR 1e-5 // of the same kernels, where a last bit can tip the rounding of an input or a result
#define MOST_EXACT_ERROR 1e-9   // of the same kernels otherwise
#define STRAYING 0.05           // of a value's magnitude plus the mean magnitude
#define MOST_STRAYS 0.25
#define FEWEST_VALUES 16 // fewer might all be sums that cancel, which different kernels get differently

typedef struct {
    const Plan *plan;
    const Graph *graph;
    Heap *heap;
    Queue *queue;
    Adapter baseline;
    bool alike;     // the baseline last ran the kernels that the plan has
    Buffer scratch; // the plan's own may hold what a later fusion relies on
} Trial;

// The bytes of one result at three times.
enum { BEFORE, EXPECTED, ACTUAL, MOMENTS };
typedef struct {
    u8 *at[MOMENTS];
} Copies;

typedef enum { INCONCLUSIVE, AGREES, DIFFERS } Finding;

bool fall_back(Heap *heap, const char *fault) {
    Adapter *adapter = heap->adapter;
    const Tier tier = tier_of(adapter);
    if (!adapter->on_trial || tier == TIER_BASELINE) return false;
    limit_tier(adapter, tier - 1);
    heap->epoch++, heap->fallbacks++;
    log_line(LOG_WARNING,
             "on %s, a kernel of the %s tier %s, so Kiln falls back to the %s tier, which is slower. Please report "
             "this, with the output of kiln check",
             adapter->name, tier_name(tier), fault, tier_name(tier_of(adapter)));
    return true;
}

static bool any_unproven(const Plan *plan, size_t first, size_t end) {
    while (first < end && jit_has_passed(plan->launches[first].program)) first++;
    return first < end;
}

bool trial_is_due(const Plan *plan) { return plan->parts.count && any_unproven(plan, 0, plan->count); }

// The caller frees the builder's launches.
static bool draft_baseline(Trial *t, const Part *part, Builder *b) {
    *b = (Builder){.adapter = &t->baseline,
                   .heap = t->heap,
                   .nodes = t->graph->nodes.items,
                   .scratch = &t->scratch,
                   .scratch_top = COUNTER_BYTES,
                   .scratch_peak = COUNTER_BYTES};
    return emit_fusion(b, &part->fusion);
}

// Drafting them all first lets their kernels compile together.
static bool prepare_baseline(Trial *t, const Part *first, bool all) {
    u64 bytes = 0;
    bool ok = true;
    for (const Part *part = first; ok && part < t->plan->parts.items + t->plan->parts.count; part++) {
        if (!all && !any_unproven(t->plan, part->first, part->end)) continue;
        Builder b;
        ok = draft_baseline(t, part, &b);
        bytes = larger(bytes, b.scratch_peak);
        free(b.launches.items);
    }
    heap_release(t->heap, &t->scratch.memory);
    return jit_build(&t->heap->jit) && ok &&
           heap_allocate(t->heap, bytes, false, "comparing kernels", &t->scratch.memory) &&
           t->heap->driver->fill(t->queue, &t->scratch.memory, 0, 0, COUNTER_BYTES);
}

// Fusions run one at a time, since the overlap that the plan allows holds only for its own sequence.
static bool launch_alone(Trial *t, const Launch *launches, size_t count) {
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Launch launch = launches[i];
        launch.serial = true;
        ok = t->heap->driver->launch(t->queue, &launch, 1);
    }
    return ok;
}

static bool run_planned(Trial *t, const Part *part) {
    return launch_alone(t, t->plan->launches + part->first, part->end - part->first);
}

static bool run_baseline(Trial *t, const Part *part) {
    Builder b;
    const bool ok = draft_baseline(t, part, &b) && launch_alone(t, b.launches.items, b.launches.count);
    t->alike = b.launches.count == part->end - part->first;
    for (size_t i = 0; ok && t->alike && i < b.launches.count; i++)
        t->alike = !strcmp(b.launches.items[i].program->name, t->plan->launches[part->first + i].program->name);
    free(b.launches.items);
    return ok;
}

static bool save_results(Trial *t, const Part *part, Copies *copies, int moment) {
    bool ok = true;
    for (u32 i = 0; ok && i < part->result_count; i++) {
        const Range r = view_range(&part->results[i]);
        ok = (copies[i].at[moment] = allocate_zeroed(r.end - r.start, 1)) &&
             t->heap->driver->read(t->queue, &r.buffer->memory, r.start, copies[i].at[moment], r.end - r.start);
    }
    return t->heap->driver->finish(t->queue) && ok;
}

static bool restore_results(Trial *t, const Part *part, const Copies *copies, int moment) {
    bool ok = true;
    for (u32 i = 0; ok && i < part->result_count; i++) {
        const Range r = view_range(&part->results[i]);
        ok = t->heap->driver->write(t->queue, &r.buffer->memory, r.start, copies[i].at[moment], r.end - r.start, true);
    }
    return t->heap->driver->finish(t->queue) && ok;
}

// Only what either run changed counts, since a result may be one row of a cache. Integers and blocks are compared as
// bytes, of which most must be equal.
static Finding compare(const View *view, const Copies *c, bool alike, bool rounds_input) {
    const double most_error = !alike                                       ? MOST_SQUARED_ERROR
                              : rounds_input || view->format != FORMAT_F32 ? MOST_ROUNDED_ERROR
                                                                           : MOST_EXACT_ERROR;
    const bool floats = is_float_format(view->format);
    const u64 size = floats ? format_bytes(view->format, 1) : 1, end = view_range(view).end - view->offset;
    double count = 0, magnitudes = 0, squares = 0, squared_errors = 0, strays = 0;
    for (int pass = 0; pass < 2; pass++)
        for (u64 i = 0; i < end; i += size) {
            const u8 *before = c->at[BEFORE] + i, *expected = c->at[EXPECTED] + i, *actual = c->at[ACTUAL] + i;
            if (!memcmp(before, expected, size) && !memcmp(before, actual, size)) continue;
            const double value = floats ? float_at(view->format, expected) : 1;
            const double error = floats ? fabs(float_at(view->format, actual) - value) : (double)(*actual != *expected);
            if (!isfinite(value)) continue;
            if (pass) strays += error > STRAYING * (fabs(value) + magnitudes / count);
            else count++, magnitudes += fabs(value), squares += value * value, squared_errors += error * error;
        }
    log_line(LOG_DEBUG, "  trial of %.0f values: squared error %.1e, %.0f strays", count, squared_errors / squares,
             strays);
    if ((count < FEWEST_VALUES && !alike) || squares + squared_errors == 0) return INCONCLUSIVE;
    return (!floats || squared_errors <= most_error * squares) && strays <= MOST_STRAYS * count ? AGREES : DIFFERS;
}

static Op anchor_of(const Trial *t, const Part *part) {
    return t->graph->nodes.items[part->fusion.after[0].nodes[0]].op;
}

// Leaves right results in any case. An inconclusive trial counts for this process only.
static bool try_part(Trial *t, const Part *part, Finding *finding) {
    Copies copies[COUNT_OF(part->results)] = {};
    bool ok = save_results(t, part, copies, BEFORE) && run_baseline(t, part) &&
              save_results(t, part, copies, EXPECTED) && restore_results(t, part, copies, BEFORE) &&
              run_planned(t, part) && save_results(t, part, copies, ACTUAL);
    const bool rounds_input = is_product(anchor_of(t, part)) || anchor_of(t, part) == OP_FLASH_ATTN_EXT;
    *finding = INCONCLUSIVE;
    for (u32 i = 0; ok && i < part->result_count; i++)
        *finding = (Finding)larger(*finding, compare(&part->results[i], &copies[i], t->alike, rounds_input));
    for (size_t i = part->first; ok && i < part->end; i++)
        jit_record_trial(t->plan->launches[i].program, *finding != DIFFERS, *finding != INCONCLUSIVE);
    ok = ok && (*finding != DIFFERS || restore_results(t, part, copies, EXPECTED));
    for (size_t i = 0; i < COUNT_OF(copies) * MOMENTS; i++) free(copies[i / MOMENTS].at[i % MOMENTS]);
    return ok;
}

static bool run_parts(Trial *t) {
    const Part *part = t->plan->parts.items, *const end = part + t->plan->parts.count;
    Finding finding = INCONCLUSIVE;
    bool ok = prepare_baseline(t, part, false);
    for (; ok && part < end && finding != DIFFERS; part++)
        ok = any_unproven(t->plan, part->first, part->end) ? try_part(t, part, &finding) : run_planned(t, part);
    if (finding != DIFFERS) return ok;

    char fault[128];
    snprintf(fault, sizeof fault, "gave wrong results for %s, which were discarded", op_name(anchor_of(t, part - 1)));
    fall_back(t->heap, fault);
    ok = ok && (part == end || prepare_baseline(t, part, true));
    for (; ok && part < end; part++) ok = run_baseline(t, part);
    return ok;
}

bool trial_run(const Plan *plan, const Graph *graph, Heap *heap, Queue *queue) {
    Trial t = {plan, graph, heap, queue, *heap->adapter, .scratch.heap = heap};
    limit_tier(&t.baseline, TIER_BASELINE);
    heap->jit.adapter = &t.baseline;
    bool ok = run_parts(&t);
    heap->jit.adapter = heap->adapter;
    ok = heap->driver->finish(queue) && ok;
    heap_release(heap, &t.scratch.memory);
    return ok;
}
