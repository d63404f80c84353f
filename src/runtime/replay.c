#include "runtime/replay.h"

#include <stdlib.h>

#include "base/settings.h"

// Recording costs about as much as launching so many times. It is done while the device is busy with the last of them.
#define DIRECT_RUNS 3

static void clear_take(Take *take, const Driver *driver) {
    if (take->recording) driver->discard(take->recording);
    free(take->launches);
    *take = (Take){};
}

void replayer_clear(Replayer *replayer, const Driver *driver) {
    for (size_t i = 0; i < MAX_TAKES; i++) clear_take(&replayer->takes[i], driver);
}

// Or else the one that has gone unused longest.
static Take *take_with(Replayer *replayer, Hash outline) {
    Take *oldest = replayer->takes;
    for (Take *take = replayer->takes; take < replayer->takes + MAX_TAKES; take++) {
        if (take->last_use && same_hash(take->outline, outline)) return take;
        if (take->last_use < oldest->last_use) oldest = take;
    }
    return oldest;
}

static bool record(Take *take, const Driver *driver, Queue *queue, const Plan *plan) {
    take->launches = allocate_zeroed(plan->count, sizeof(Launch));
    if (!take->launches) return false;
    memcpy(take->launches, plan->launches, plan->count * sizeof(Launch));
    take->recording = driver->record(queue, plan->launches, plan->count, trace_is_on());
    return take->recording;
}

static bool amend(Take *take, const Driver *driver, const Plan *plan) {
    for (size_t i = 0; i < plan->count; i++) {
        const Launch *launch = &plan->launches[i];
        if (!memcmp(&take->launches[i], launch, offsetof(Launch, args) + launch->args_bytes)) continue;
        if (!driver->amend(take->recording, i, launch)) return false;
        take->launches[i] = *launch;
    }
    return true;
}

void replayer_prepare(Replayer *replayer, const Driver *driver, const Plan *plan, u64 plan_id) {
    Take *take = take_with(replayer, plan->outline);
    if (!take->recording || !same_hash(take->outline, plan->outline) || take->plan_id == plan_id) return;
    take->plan_id = plan_id;
    if (!amend(take, driver, plan)) clear_take(take, driver); // a launch may be half changed
}

bool replayer_run(Replayer *replayer, Device *device, Queue *queue, const Plan *plan, u64 plan_id) {
    const Driver *driver = device->heap.driver;
    Take *take = take_with(replayer, plan->outline);
    if (!take->last_use || !same_hash(take->outline, plan->outline)) {
        clear_take(take, driver);
        if (plan->labels) log_fusions(plan->labels, plan->count);
    }
    take->outline = plan->outline, take->last_use = ++replayer->clock;

    const bool direct = !take->recording && !trace_is_on();
    if (direct && !driver->launch(queue, plan->launches, plan->count)) return false;
    if (direct && (++take->direct_runs < DIRECT_RUNS || !enabled(FEATURE_REPLAY))) return true;

    const bool ready =
        !take->recording ? record(take, driver, queue, plan) : take->plan_id == plan_id || amend(take, driver, plan);
    take->plan_id = plan_id;
    if (ready && direct) return true;
    if (ready && trace_is_on()) return timeline_replay(&replayer->timeline, device, queue, take->recording, plan);
    if (ready) return driver->replay(take->recording);
    clear_take(take, driver);
    return false;
}
