#include "memory/copiers.h"

#include <stdatomic.h>
#include <string.h>

#include "base/os.h"

#define MOST_HELPERS 15
#define PIECES 64 // each is claimed at one address, so more would queue up
#define SMALLEST_PIECE KIB(16)
#define ALERT_SECONDS 1e-3 // uploads come in bursts, and waking is slow
#define IDLE_SECONDS 3

// The copy's description changes only while no piece is unfinished.
static struct {
    char *to;
    const char *from;
    u64 size, piece;
    _Atomic u64 unclaimed, unfinished;
    _Atomic u32 helpers, sleepers;
    Mutex caller, bed;
    Condition work;
} crew = {.caller = MUTEX_INITIALIZER, .bed = MUTEX_INITIALIZER, .work = CONDITION_INITIALIZER};

static bool copy_a_piece() {
    u64 left = crew.unclaimed;
    while (left && !atomic_compare_exchange_weak(&crew.unclaimed, &left, left - 1)) continue;
    if (!left) return false;
    const u64 start = (divide_up(crew.size, crew.piece) - left) * crew.piece;
    memcpy(crew.to + start, crew.from + start, smaller(crew.piece, crew.size - start));
    crew.unfinished--;
    return true;
}

static bool sleep_until_needed() {
    os_lock(&crew.bed);
    crew.sleepers++;
    const bool needed = crew.unclaimed || os_wait(&crew.work, &crew.bed, IDLE_SECONDS);
    crew.sleepers--;
    os_unlock(&crew.bed);
    return needed;
}

static void add_helper();

static void *help(void *unused) {
    add_helper(); // each starts the next, which spares the caller
    do {
        for (double busy = os_seconds(); os_seconds() < busy + ALERT_SECONDS;)
            if (copy_a_piece()) busy = os_seconds();
    } while (sleep_until_needed());
    crew.helpers--;
    return unused;
}

static void add_helper() {
    static _Atomic u64 processors;
    if (!processors) processors = os_processors();
    u32 count = crew.helpers;
    if (count < smaller(MOST_HELPERS, processors - 1) &&
        atomic_compare_exchange_strong(&crew.helpers, &count, count + 1) && !os_start_thread(help))
        crew.helpers--;
}

void copy_in_parallel(void *to, const void *from, u64 size) {
    os_lock(&crew.caller);
    crew.to = to, crew.from = from, crew.size = size, crew.piece = round_up(divide_up(size, PIECES), SMALLEST_PIECE);
    crew.unfinished = divide_up(size, crew.piece);
    crew.unclaimed = divide_up(size, crew.piece);
    add_helper();
    if (crew.sleepers) {
        os_lock(&crew.bed);
        os_wake_all(&crew.work);
        os_unlock(&crew.bed);
    }
    while (crew.unfinished) copy_a_piece();
    os_unlock(&crew.caller);
}
