#include "check/speed.h"

#include <math.h>

#define ROUNDS 3
#define ROUND_SECONDS 0.1

bool open_speed_sheet(Sheet *s, Device *device, u64 columns) {
    const bool small = device->adapter.is_cpu || device->adapter.memory < MIB(2048);
    const u64 length = small ? 1024 : 4096, pairs = small || columns > 1 ? 1 : 8;
    const u64 pair_bytes = 4 * length * format_bytes(FORMAT_Q4_K, length) + 6 * length * columns * sizeof(float);
    if (!sheet_open(s, device, pairs * pair_bytes + MIB(1))) return false;
    for (u64 i = 0; i < 2 * pairs; i++) {
        const View weights = sheet_tensor(s, FORMAT_Q4_K, EXTENTS(length, i % 2 ? 3 * length : length));
        const View input = sheet_tensor(s, FORMAT_F32, EXTENTS(length, columns));
        NODE(s, MUL_MAT, sheet_tensor(s, FORMAT_F32, EXTENTS(weights.extent[1], columns)), weights, input);
    }
    return sheet_upload(s);
}

// The first runs compile, repack and record.
double measure_products(Sheet *s) {
    double work = 0, best = 0;
    for (const Node *node = s->nodes.items; node < s->nodes.items + s->nodes.count; node++)
        work += (double)(view_elements(&node->sources[0]) * node->result.extent[1]);
    if (!sheet_compute(s, 3)) return 0;
    for (u32 round = 0, times = 1; round < ROUNDS; round++) {
        const double start = os_seconds();
        if (!sheet_compute(s, times)) return 0;
        const double seconds = (os_seconds() - start) / times;
        best = fmax(best, work / seconds);
        times = (u32)clamped((u64)(ROUND_SECONDS / seconds), 1, 1000);
    }
    return best;
}
