#include "ops/builder.h"

#define LONGEST_OVERLAP 256      // launches; bounds the search in reads_early
#define LONGEST_LOOKAHEAD MIB(5) // what the memory can deliver during attention
#define MOST_REGISTERS 255
#define SYSTEM_SHARED KIB(1) // that each work-group takes besides its own

Address address_of(Builder *b, const View *view) {
    return view->format ? draft_address(&b->draft, &view->buffer->memory, view->offset) : 0;
}

Operand operand_of(Builder *b, const View *view) {
    Operand operand = {.at = address_of(b, view)};
    for (int d = 0; d < 4; d++) operand.stride[d] = view->extent[d] > 1 ? view->stride[d] : 0;
    return operand;
}

void copy_extents(u32 *extent, const View *view) {
    for (int d = 0; d < 4; d++) extent[d] = (u32)larger(view->extent[d], 1);
}

bool map_slabs(const Builder *b, const View *view, u32 rows, SlabMap *map) {
    u64 extent[4], stride[4];
    for (int d = 0; d < 4; d++)
        extent[d] = larger(view->extent[d], 1), stride[d] = extent[d] > 1 ? view->stride[d] : 16;
    stride[0] = format_bytes(view->format, 1);
    return b->adapter->driver->map_slabs(b->adapter, view->buffer->memory.address + view->offset, extent, stride, rows,
                                         map);
}

View temporary(Builder *b, u64 bytes) {
    const View view = {b->scratch, b->scratch_top, {divide_up(bytes, 4), 1, 1, 1}, {4}, FORMAT_F32, false, NO_NODE};
    b->scratch_top += round_up(bytes, 1024);
    b->scratch_peak = larger(b->scratch_peak, b->scratch_top);
    return view;
}

// A launch ends only after its predecessor. So the launch after the writer settles that write and all earlier ones, if
// it holds back its own successor until it is released, or if it is the reader and starts late itself.
void reads_early(Builder *b, const View *view) {
    const Range range = view_range(view);
    for (size_t i = b->writes.count; view->format && i-- > 0 && b->writes.items[i].launch >= b->first_unsettled;) {
        if (!ranges_overlap(b->writes.items[i].range, range)) continue;
        b->first_unsettled = b->writes.items[i].launch + 1;
        if (b->first_unsettled < b->launches.count) b->launches.items[b->first_unsettled].admits_late = true;
    }
}

bool written_by_last_launch(const Builder *b, const View *view) {
    for (size_t i = b->writes.count; i-- > 0 && b->writes.items[i].launch + 1 == b->launches.count;)
        if (ranges_overlap(b->writes.items[i].range, view_range(view))) return true;
    return false;
}

bool reads_all_early(Builder *b, const View *const *views, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (views[i] && (views[i]->producer != NO_NODE || written_by_last_launch(b, views[i]))) return false;
    for (size_t i = 0; i < count; i++)
        if (views[i]) reads_early(b, views[i]);
    return true;
}

bool submit_launch(Builder *b, Grid grid, const void *args, size_t args_bytes) {
    const size_t index = b->launches.count;
    if (!RESERVE(b->launches, index + 1)) return false;
    Launch *launch = &b->launches.items[index];
    if (!draft_finish(&b->draft, &b->heap->jit, grid, args, args_bytes, launch)) return false;
    launch->serial = index == b->first_unsettled;
    if (index - b->first_unsettled >= LONGEST_OVERLAP) launch->admits_late = true, b->first_unsettled = index;
    b->launches.count++;
    return true;
}

void offer_lookahead(Builder *b, size_t offset) {
    b->lookahead.launch = b->launches.count - 1, b->lookahead.offset = offset;
}

void use_lookahead(Builder *b, const View *weights) {
    const Range range = view_range(weights);
    if (b->lookahead.offset && b->lookahead.launch + 1 == b->launches.count && range.start % 16 == 0) {
        const Lookahead lookahead = {weights->buffer->memory.address + range.start,
                                     smaller(range.end - range.start, LONGEST_LOOKAHEAD)};
        memcpy((char *)b->launches.items[b->lookahead.launch].args + b->lookahead.offset, &lookahead, sizeof lookahead);
    }
    b->lookahead.offset = 0;
}

bool note_write(Builder *b, const View *view) {
    const Write write = {view_range(view), b->launches.count - 1};
    return APPEND(b->writes, write);
}

u64 resident_shared_limit(const Adapter *adapter) { return adapter->unit_shared_bytes / 2 - SYSTEM_SHARED; }
void make_resident(const Adapter *adapter, u64 registers, Grid *grid) {
    grid->shared_bytes = larger(grid->shared_bytes, adapter->unit_shared_bytes / 3);
    grid->registers = smaller(registers / round_up(grid->threads, 128) / 8 * 8, MOST_REGISTERS);
}
