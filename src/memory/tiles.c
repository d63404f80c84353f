#include "memory/tiles.h"

#include <string.h>

#include "args/transfer.h"
#include "base/settings.h"
#include "jit/draft.h"
#include "trace/trace.h"

#define CHUNK MIB(16) // of scratch
#define THREADS 128

static bool may_tile(const Buffer *buffer) {
    return enabled(FEATURE_REPACK) && (buffer->use == USE_WEIGHTS || settings()->tests[TEST_REPACK]);
}
static u64 band_bytes(const Region *r) { return BAND_ROWS * format_bytes(r->format, r->length); }

// The regions that overlap a range, as indices.
typedef struct {
    size_t first, end;
} Span;

static Span regions_in(Range range) {
    const Region *regions = range.buffer->regions.items;
    const size_t count = range.buffer->regions.count;
    Span span = {0, 0};
    for (size_t after = count; span.first < after;) {
        const size_t middle = (span.first + after) / 2;
        if (regions[middle].end <= range.start) span.first = middle + 1;
        else after = middle;
    }
    for (span.end = span.first; span.end < count && regions[span.end].start < range.end;) span.end++;
    return span;
}

// Puts one region, or none, in the span's place.
static bool replace_regions(Buffer *buffer, Span span, const Region *region) {
    const size_t added = region != nullptr, later = buffer->regions.count - span.end;
    if (!RESERVE(buffer->regions, span.first + added + later)) return false;
    memmove(buffer->regions.items + span.first + added, buffer->regions.items + span.end, later * sizeof(Region));
    if (region) buffer->regions.items[span.first] = *region;
    buffer->regions.count = span.first + added + later;
    return true;
}

static bool draft_repack(Buffer *buffer, const Region *r, const Memory *copy, u64 start, u64 bands, Launch *launch) {
    Draft draft;
    draft_start(&draft, "repack");
    define(&draft, "FORMAT", r->format);
    define(&draft, "TO_TILES", r->state == REGION_WANTED);
    const RepackArgs args = {draft_address(&draft, copy, 0), draft_address(&draft, &buffer->memory, start),
                             (u32)r->length, (u32)bands};
    const Grid grid = {.groups = divide_up(bands * divide_up(r->length, TILE_LENGTH), THREADS / 32),
                       .threads = THREADS};
    return draft_finish(&draft, &buffer->heap->jit, grid, &args, sizeof args, launch);
}

// Bands have the same bytes in both layouts, so a few at a time are copied out and converted back into place.
static bool convert_region(Buffer *buffer, const Region *r, const Memory *scratch) {
    Heap *heap = buffer->heap;
    const u64 step = larger(CHUNK / band_bytes(r), 1) * band_bytes(r);
    bool ok = true;
    for (u64 start = r->start; ok && start < r->end; start += step) {
        const u64 bytes = smaller(step, r->end - start);
        Launch launch;
        ok = draft_repack(buffer, r, scratch, start, bytes / band_bytes(r), &launch) && jit_build(&heap->jit) &&
             heap->driver->copy(heap->transfers, scratch, 0, &buffer->memory, start, bytes) &&
             heap->driver->launch(heap->transfers, &launch, 1);
    }
    return ok;
}

// Converts the span's regions in that state. Other streams may be reading them, so the device is drained first.
static bool convert(Buffer *buffer, Span span, bool to_tiles) {
    Heap *heap = buffer->heap;
    u64 scratch_bytes = 0;
    for (size_t i = span.first; i < span.end; i++) {
        const Region *r = &buffer->regions.items[i];
        if (r->state == (to_tiles ? REGION_WANTED : REGION_TILED))
            scratch_bytes = larger(scratch_bytes, clamped(r->end - r->start, band_bytes(r), CHUNK));
    }
    Memory scratch;
    if (!scratch_bytes) return true;
    if (!heap_allocate(heap, scratch_bytes, false, "repacking weights", &scratch)) return false;
    const u64 started = trace_now();
    bool ok = heap->driver->drain(heap->adapter);
    heap->epoch++;
    for (size_t i = span.first; ok && i < span.end; i++) {
        Region *r = &buffer->regions.items[i];
        if (r->state != (to_tiles ? REGION_WANTED : REGION_TILED)) continue;
        ok = convert_region(buffer, r, &scratch);
        r->state = to_tiles ? REGION_TILED : REGION_WANTED;
    }
    ok = heap->driver->finish(heap->transfers) && ok;
    heap_release(heap, &scratch);
    trace_span(TRACE_REPACK, heap->adapter->label, started, to_tiles ? "into tiles" : "into ggml's layout");
    return heap_check(heap, ok);
}

bool tiles_apply(Buffer *buffer) { return convert(buffer, (Span){0, buffer->regions.count}, true); }

bool tiles_undo(Range range) {
    Buffer *buffer = range.buffer;
    const Span span = regions_in(range);
    if (!convert(buffer, span, false)) return false;
    for (size_t i = span.end; i-- > span.first;)
        if (buffer->regions.items[i].state == REGION_WANTED) replace_regions(buffer, (Span){i, i + 1}, nullptr);
    return true;
}

bool tiles_keep_plain(const View *view) {
    Buffer *buffer = view->buffer;
    if (!buffer->regions.count && !may_tile(buffer)) return true;
    const Range range = view_range(view);
    const Span span = regions_in(range);
    for (size_t i = span.first; i < span.end; i++) {
        const Region *r = &buffer->regions.items[i];
        if (r->state == REGION_FIXED && r->start <= range.start && range.end <= r->end) return true;
    }
    if (!convert(buffer, span, false)) return false;
    Region fixed = {.start = range.start, .end = range.end, .state = REGION_FIXED};
    if (span.first < span.end) {
        fixed.start = smaller(fixed.start, buffer->regions.items[span.first].start);
        fixed.end = larger(fixed.end, buffer->regions.items[span.end - 1].end);
    }
    return replace_regions(buffer, span, &fixed);
}

static bool suits_tiles(const View *w) {
    return is_block_format(w->format) && w->producer == NO_NODE && w->extent[0] % QUARTER_LENGTH == 0 &&
           w->extent[1] % BAND_ROWS == 0 && w->offset % 16 == 0 && is_contiguous(w) && may_tile(w->buffer);
}

static bool holds_whole_bands_of(const Region *r, const View *w, Range range) {
    return r->state != REGION_FIXED && r->format == w->format && r->length == w->extent[0] && r->start <= range.start &&
           range.end <= r->end && (range.start - r->start) % band_bytes(r) == 0;
}

bool tiles_request(View *weights) {
    Buffer *buffer = weights->buffer;
    const Range range = view_range(weights);
    const Span span = regions_in(range);
    const bool known = span.first < span.end;
    weights->tiled =
        suits_tiles(weights) && (!known || holds_whole_bands_of(&buffer->regions.items[span.first], weights, range));
    if (!weights->tiled) return tiles_keep_plain(weights);
    if (known) return true;

    // Drafting a launch now lets its kernel compile along with the plan's.
    const Region wanted = {range.start, range.end, REGION_WANTED, weights->format, weights->extent[0]};
    Launch unused;
    return draft_repack(buffer, &wanted, &buffer->memory, 0, 1, &unused) && replace_regions(buffer, span, &wanted);
}
