// The first use of a kernel on a device that Kiln's tests have never run on. Its fusion is computed twice, on the
// graph's real data: by the baseline tier, and by the very launches of the plan.
#pragma once

#include "plan/plan.h"

// True if the plan has a program that has not passed yet. It must then be run by trial_run.
bool trial_is_due(const Plan *plan);

// Computes the graph that the plan was just built from, and waits for it. If a kernel fails, the baseline computes the
// rest, and the device falls back. The caller holds the heap's lock.
bool trial_run(const Plan *plan, const Graph *graph, Heap *heap, Queue *queue);

// Lowers a device on trial by one tier, which outdates all plans. `fault` completes "a kernel of the matrix tier ...".
// False if there is none lower.
bool fall_back(Heap *heap, const char *fault);
