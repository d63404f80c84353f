#include "runtime/arithmetic.h"

#include "runtime/stream.h"

#define ROUNDS 4
#define PASSES 4           // in a round, so that waiting for it costs little
#define LONG_ENOUGH 1.0    // seconds; a slow device gets fewer rounds
#define ORDINARY_BYTE 0x3c // repeated, it is near 1 as F16 and near 0.01 as F32

static bool describe_product(void *product, Graph *graph) {
    graph->nodes.count = graph->names.count = 0;
    return APPEND(graph->nodes, *(Node *)product) && APPEND(graph->names, "product");
}

static View next_matrix(Format format, u64 length, u64 rows, u64 *offset) {
    const View start = {.offset = *offset, .format = format, .producer = NO_NODE};
    *offset += format_bytes(format, length * rows);
    return reshaped(&start, (u64[]){length, rows, 1, 1});
}

double measure_arithmetic_rate(Device *device) {
    const u64 side = device->adapter.is_cpu ? 1024 : 8192, columns = side / 4;
    u64 bytes = 0;
    Node product = {.op = OP_MUL_MAT, .kept = true, .source_count = 2, .first_reader = NO_NODE};
    product.sources[0] = next_matrix(FORMAT_F16, side, side, &bytes);
    product.sources[1] = next_matrix(FORMAT_F32, side, columns, &bytes);
    product.result = next_matrix(FORMAT_F32, side, columns, &bytes);
    Buffer *buffer = buffer_create(&device->heap, bytes, false);
    if (!buffer) return 0;
    buffer->use = USE_WEIGHTS;
    product.result.buffer = product.sources[0].buffer = product.sources[1].buffer = buffer;

    Stream *stream = stream_create(device);
    bool ok = stream && buffer_fill(buffer, 0, ORDINARY_BYTE, bytes) &&
              stream_compute(stream, 1, describe_product, &product); // compiles
    double best = 0, spent = 0;
    for (int round = 0; ok && round < ROUNDS && spent < LONG_ENOUGH; round++) {
        stream_finish(stream);
        const double start = os_seconds();
        for (int pass = 0; ok && pass < PASSES; pass++) ok = stream_compute(stream, 1, describe_product, &product);
        stream_finish(stream);
        const double seconds = os_seconds() - start, rate = (double)(PASSES * side * side * columns) * 2 / seconds;
        spent += seconds;
        if (rate > best) best = rate;
    }
    if (stream) stream_destroy(stream);
    buffer_destroy(buffer);
    return ok && !device->heap.failed ? best : 0;
}
