#include "runtime/split.h"

#include "trace/trace.h"

#define ALIGNMENT 128

typedef struct {
    Node nodes[MAX_DEVICES];
    size_t count;
    const char *name;
} Nodes;

static bool describe_nodes(void *context, Graph *graph) {
    const Nodes *given = context;
    graph->nodes.count = graph->names.count = 0;
    for (size_t i = 0; i < given->count; i++)
        if (!APPEND(graph->nodes, given->nodes[i]) || !APPEND(graph->names, given->name)) return false;
    return true;
}

static Port *port_on(Splitter *splitter, Port *home, size_t d) {
    return device_at(d) == home->device ? home : &splitter->ports[d];
}

static bool prepare(Splitter *splitter, Port *home, size_t d, u64 bytes) {
    Port *port = port_on(splitter, home, d);
    if (!port->stream && !port_open(port, device_at(d))) return false;
    if (splitter->memory[d] && splitter->memory[d]->memory.size < bytes) stream_finish(port->stream);
    return buffer_reserve(&splitter->memory[d], &port->device->heap, bytes, false);
}

// Each device's memory has room for every part, at the same offsets, and then for the input.
static View part_of(const View *result, const Slice *slice, Buffer *memory) {
    const u64 *extent = result->extent;
    View part = reshaped(result, (u64[]){slice->rows, extent[1], extent[2], extent[3]});
    part.buffer = memory, part.offset = slice->first_row * view_rows(result) * sizeof(float);
    return part;
}

static bool multiply(Splitter *splitter, Port *home, size_t d, Node node, const char *name, const Slice *slice,
                     u64 input_offset) {
    Port *port = port_on(splitter, home, d);
    View *weights = &node.sources[0], *input = &node.sources[1];
    *weights = reshaped(weights, (u64[]){weights->extent[0], slice->rows, 1, 1});
    weights->buffer = slice->buffer, weights->offset = slice->offset;
    if (port != home) input->buffer = splitter->memory[d], input->offset = input_offset;
    node.result = part_of(&node.result, slice, splitter->memory[d]);
    return stream_compute(port->stream, 0, describe_nodes, &(Nodes){{node}, 1, name});
}

static bool send_part(Port *receiver, Buffer *to, u64 to_offset, Port *sender, Range from) {
    const u64 started = trace_now();
    const bool ok = port_copy(receiver, to, to_offset, sender, from);
    trace_call(&(TraceEvent){.kind = TRACE_COPY,
                             .device = receiver->device->name,
                             .ops = "queued copy",
                             .bytes = from.end - from.start,
                             .started = started});
    return ok;
}

static bool collect(Splitter *splitter, Port *home, const View *result, const char *name, const SplitMatrix *matrix) {
    Buffer *memory = splitter->memory[home->device - device_at(0)];
    Nodes copies = {.name = name};
    for (size_t d = 0; d < device_count(); d++) {
        const Slice *slice = &matrix->slices[d];
        if (!slice->buffer) continue;
        const View part = part_of(result, slice, splitter->memory[d]);
        if (part.buffer != memory && !send_part(home, memory, part.offset, &splitter->ports[d], view_range(&part)))
            return false;
        Node *copy = &copies.nodes[copies.count++];
        *copy = (Node){.result = *result, .op = OP_CPY, .kept = true, .source_count = 1, .first_reader = NO_NODE};
        for (int i = 1; i < MAX_SOURCES; i++) copy->sources[i].producer = NO_NODE;
        copy->sources[0] = part_of(result, slice, memory);
        copy->result.extent[0] = slice->rows, copy->result.offset += slice->first_row * sizeof(float);
    }
    return stream_compute(home->stream, 0, describe_nodes, &copies);
}

// All devices get the input before any starts, since sending it may wait for the sender.
bool split_product(Splitter *splitter, Port *home, const Node *node, const char *name, const SplitMatrix *matrix) {
    const Range input = view_range(&node->sources[1]);
    const u64 input_offset = round_up(view_elements(&node->result) * sizeof(float), ALIGNMENT);
    bool ok = true;
    for (size_t d = 0; ok && d < device_count(); d++) {
        Port *port = port_on(splitter, home, d);
        if (port == home) ok = prepare(splitter, home, d, input_offset);
        else if (matrix->slices[d].buffer)
            ok = prepare(splitter, home, d, input_offset + input.end - input.start) &&
                 send_part(port, splitter->memory[d], input_offset, home, input);
    }
    for (size_t d = 0; ok && d < device_count(); d++)
        ok = !matrix->slices[d].buffer || multiply(splitter, home, d, *node, name, &matrix->slices[d], input_offset);
    return ok && collect(splitter, home, &node->result, name, matrix);
}

void splitter_close(Splitter *splitter) {
    for (size_t d = 0; d < MAX_DEVICES; d++) port_close(&splitter->ports[d]);
    for (size_t d = 0; d < MAX_DEVICES; d++)
        if (splitter->memory[d]) buffer_destroy(splitter->memory[d]);
}
