// Seeded random graphs, to find the fusion or the cached plan that is wrong for a graph that nobody thought of.
// A case's name ends in its seed. A graph that fails is shrunk, and then printed.
#include "cases.h"

#include "harness/runner.h"
#include "random_graph.h"

#include <stdio.h>

enum { QUICK_GRAPHS = 4, LEAN_FOR_EACH_RICH = 9 };

typedef struct Trial {
    Case test;
    Recipe recipe;
} Trial;

static int remaining(int count, uint64_t omitted) { return count - __builtin_popcountll(omitted); }

// Each try has a new backend, so that it depends on no plan from an earlier one.
static void run_trial(void *argument) {
    Trial *trial = argument;
    trial->test.params = &trial->recipe;
    trial->test.steps = remaining(BINDINGS, trial->recipe.omitted_bindings);
    run_graph_case_on_new_backend(&trial->test);
}

// Omits ever shorter stretches, wherever the graph still fails without them.
static void shrink(Trial *trial, uint64_t *omitted, int count) {
    for (int length = count / 2; length > 0; length /= 2) {
        for (int end = count; end >= length; end -= length) {
            uint64_t before = *omitted;
            *omitted |= (((uint64_t)1 << length) - 1) << (end - length);
            if (*omitted == before || remaining(count, *omitted) == 0 || !fails_quietly(run_trial, trial)) {
                *omitted = before;
            }
        }
    }
}

static void run_random(const void *params) {
    Trial trial = {.test = {.build = build_random, .flags = ALIASED | SCHEDULED}, *(const Recipe *)params};
    // A rare graph magnifies the rounding of its 8-bit activations to 1e-2, but a wrong plan is mostly off by the size
    // of the values. The graphs with float weights show the smaller errors.
    trial.test.limit = ggml_is_quantized(trial.recipe.type) ? 3e-2 : 3e-4;
    snprintf(trial.test.name, sizeof trial.test.name, "seed %d", trial.recipe.seed);
    run_trial(&trial);
    if (has_failed() && !subject.keeps_whole) {
        shrink(&trial, &trial.recipe.omitted_bindings, BINDINGS);
        shrink(&trial, &trial.recipe.omitted_moves, MOVES);
        report("shrunk to %d moves and %d bindings:", remaining(MOVES, trial.recipe.omitted_moves),
               remaining(BINDINGS, trial.recipe.omitted_bindings));
        trial.test.flags |= PRINTED;
        rerun(run_trial, &trial);
    }
}

void add_random_cases() {
    static const Type rich_types[] = {Q4_K, F16, Q8_0, F32};
    for (int seed = 0; seed < subject.graphs; seed++) {
        bool rich = seed % (LEAN_FOR_EACH_RICH + 1) == LEAN_FOR_EACH_RICH;
        Type lean_type = seed >= QUICK_GRAPHS && seed % 3 == 1 ? F16 : Q8_0;
        Recipe recipe = {seed, rich ? rich_types[seed / (LEAN_FOR_EACH_RICH + 1) % COUNT(rich_types)] : lean_type,
                         rich};
        add_case((Case){.run = run_random, PARAMS(recipe), .flags = seed < QUICK_GRAPHS ? 0 : LARGE},
                 "random/%s/%s/seed-%d", rich ? "rich" : "lean", ggml_type_name(recipe.type), seed);
    }
}
