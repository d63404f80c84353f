#include "runtime/bandwidth.h"

#include <stdlib.h>
#include <string.h>

#include "args/transfer.h"
#include "jit/draft.h"
#include "memory/buffer.h"

#define THREADS 256
#define ROUNDS 4
#define PASSES 8 // in a round, so that waiting for it costs little

double measure_read_bandwidth(Device *device) {
    Heap *heap = &device->heap;
    const Adapter *adapter = heap->adapter;
    const u64 group_bytes = (u64)THREADS * READ_VECTORS * 16;
    const u64 groups = smaller(adapter->is_cpu ? MIB(256) : MIB(2048), adapter->largest_allocation / 4) / group_bytes;
    Memory memory;
    if (!heap_open(heap) || !heap_allocate(heap, groups * group_bytes, false, "measuring", &memory)) return 0;

    Draft draft;
    draft_start(&draft, "read_memory");
    const ReadArgs args = {draft_address(&draft, &memory, 0)};
    Launch launch;
    double best = 0;
    os_lock(&heap->mutex);
    bool ok =
        draft_finish(&draft, &heap->jit, (Grid){.groups = groups, .threads = THREADS}, &args, sizeof args, &launch) &&
        jit_build(&heap->jit) && heap->driver->fill(heap->transfers, &memory, 0, 0x5a, groups * group_bytes);
    for (int round = 0; ok && round < ROUNDS; round++) {
        const double start = os_seconds();
        for (int pass = 0; ok && pass < PASSES; pass++) ok = heap->driver->launch(heap->transfers, &launch, 1);
        ok = ok && heap->driver->finish(heap->transfers);
        const double rate = (double)(PASSES * groups * group_bytes) / (os_seconds() - start);
        if (rate > best) best = rate;
    }
    os_unlock(&heap->mutex);
    heap_release(heap, &memory);
    return ok ? best : 0;
}

// Each pass has bytes of its own, so that they do not come from the processor's cache.
double measure_upload_rate(Device *device, bool pinned) {
    const u64 bytes =
        smaller(device->adapter.is_cpu ? MIB(8) : MIB(128), device->adapter.largest_allocation / 2 / PASSES);
    Buffer *target = buffer_create(&device->heap, bytes, false);
    Buffer *source = target && pinned ? buffer_create(&device->heap, PASSES * bytes, true) : nullptr;
    char *ordinary = target && !pinned ? allocate_zeroed(PASSES, bytes) : nullptr;
    char *data = source ? source->memory.host : ordinary;
    bool ok = data;
    if (ok) memset(data, 0x5a, PASSES * bytes);
    double best = 0;
    for (int round = 0; ok && round < ROUNDS; round++) {
        const double start = os_seconds();
        for (int pass = 0; ok && pass < PASSES; pass++)
            ok = buffer_write(target, nullptr, 0, data + pass * bytes, bytes);
        const double rate = (double)(PASSES * bytes) / (os_seconds() - start);
        if (rate > best) best = rate;
    }
    if (source) buffer_destroy(source);
    if (target) buffer_destroy(target);
    free(ordinary);
    return ok ? best : 0;
}
