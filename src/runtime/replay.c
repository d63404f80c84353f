#include "runtime/replay.h"

#include <stdlib.h>

#include "base/settings.h"

static void clear_take(Take *take, const Driver *driver) {
    if (take->recording) driver->discard(take->recording);
    free(take->keys);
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

// Amending a launch costs as much as making it, and the device cannot start meanwhile.
static bool is_close(const Take *take, const Plan *plan, u64 plan_id) {
    size_t changed = 0;
    for (size_t i = 0; take->plan_id != plan_id && i < plan->count; i++)
        changed += !same_hash(take->keys[i], plan->keys[i]);
    return 2 * changed <= plan->count;
}

static bool follow_plan(Take *take, const Driver *driver, const Plan *plan, u64 plan_id) {
    for (size_t i = 0; take->plan_id != plan_id && i < plan->count; i++) {
        if (same_hash(take->keys[i], plan->keys[i])) continue;
        if (take->recording && !driver->amend(take->recording, i, &plan->launches[i])) return false;
        take->keys[i] = plan->keys[i];
    }
    take->plan_id = plan_id;
    return true;
}

void replayer_prepare(Replayer *replayer, const Driver *driver, const Plan *plan, u64 plan_id) {
    Take *take = take_with(replayer, plan->outline);
    if (take->last_use && same_hash(take->outline, plan->outline) && !follow_plan(take, driver, plan, plan_id))
        clear_take(take, driver); // a launch may be half changed
}

bool replayer_run(Replayer *replayer, Device *device, Queue *queue, const Plan *plan, u64 plan_id) {
    const Driver *driver = device->heap.driver;
    Take *take = take_with(replayer, plan->outline);
    if (!take->last_use || !same_hash(take->outline, plan->outline)) {
        clear_take(take, driver);
        if (!(take->keys = allocate_zeroed(plan->count, sizeof(Hash)))) return false;
        if (plan->labels) log_fusions(plan->labels, plan->count);
    }
    take->outline = plan->outline, take->last_use = ++replayer->clock;

    // A recording takes memory and the time of a few runs. It is made while the device is busy with a direct one.
    const bool close = is_close(take, plan, plan_id), traced = trace_is_on();
    const bool direct = !traced && !(take->recording && close);
    if (direct && !driver->launch(queue, plan->launches, plan->count)) return false;
    const bool records = !take->recording && (traced || (close && enabled(FEATURE_REPLAY)));
    if (!follow_plan(take, driver, plan, plan_id) ||
        (records && !(take->recording = driver->record(queue, plan->launches, plan->count, traced)))) {
        clear_take(take, driver);
        return false;
    }
    if (traced) return timeline_replay(&replayer->timeline, device, queue, take->recording, plan);
    return direct || driver->replay(take->recording);
}
