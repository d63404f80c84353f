#include "arena.h"

#include "compare.h"

#include <stdio.h>
#include <stdlib.h>

enum { GUARD_BYTES = 512 };

static ggml_backend_buffer_type_t buffer_type() { return ggml_backend_dev_buffer_type(subject.device); }

static size_t footprint(const Tensor *t) { return ggml_backend_buft_get_alloc_size(buffer_type(), t); }

static size_t after_guard(size_t offset) {
    size_t alignment = ggml_backend_buft_get_alignment(buffer_type());
    return (offset + GUARD_BYTES + alignment - 1) / alignment * alignment;
}

// Guards read as NaN in F16 and F32, so that using one spoils the result. Each has its own payload, because arithmetic
// passes payloads on: an overrun that copied one guard onto its like would leave no trace.
static void *guard_bytes(int index, size_t offset, size_t size) {
    unsigned char *bytes = allocate(size);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = (offset + i) % 2 ? 0x7f : 0xc1 + index % 61;
    }
    return bytes;
}

// Guard i lies before tensor i, and the last one after all of them.
static void visit_guards(Arena *arena, bool write) {
    size_t start = 0;
    for (int i = 0; i <= arena->count; i++) {
        size_t size = after_guard(start) - start;
        void *wanted = guard_bytes(i, start, size);
        if (write) {
            ggml_backend_tensor_set(&arena->whole, wanted, start, size);
        } else {
            char what[2 * GGML_MAX_NAME];
            snprintf(what, sizeof what, "guard %s %s", i ? "after" : "before", arena->tensors[i ? i - 1 : 0]->name);
            void *got = allocate(size);
            ggml_backend_tensor_get(&arena->whole, got, start, size);
            compare_bytes(what, wanted, got, size);
            free(got);
        }
        free(wanted);
        start += size + (i < arena->count ? footprint(arena->tensors[i]) : 0);
    }
}

static void place(Arena *arena, Tensor *t, size_t offset) {
    t->data = nullptr;
    char *base = ggml_backend_buffer_get_base(arena->buffer);
    CHECK(ggml_backend_tensor_alloc(arena->buffer, t, base + offset) == GGML_STATUS_SUCCESS);
}

void arena_add(Arena *arena, Tensor *t) { arena->tensors[arena->count++] = t; }

void arena_open(Arena *arena, enum ggml_backend_buffer_usage usage) {
    if (arena->count == 0) {
        return;
    }
    size_t offsets[MAX_SLOTS + 1] = {after_guard(0)};
    for (int i = 0; i < arena->count; i++) {
        offsets[i + 1] = after_guard(offsets[i] + footprint(arena->tensors[i]));
    }
    struct ggml_context *ctx = new_context();
    arena->whole = *new_tensor(ctx, GGML_TYPE_I8, DIMS((int64_t)offsets[arena->count]));
    ggml_free(ctx);

    arena->buffer = ggml_backend_buft_alloc_buffer(buffer_type(), footprint(&arena->whole));
    if (!arena->buffer) {
        die("the device has no room for %zu bytes", ggml_nbytes(&arena->whole));
    }
    ggml_backend_buffer_set_usage(arena->buffer, usage);
    place(arena, &arena->whole, 0);
    for (int i = 0; i < arena->count; i++) {
        place(arena, arena->tensors[i], offsets[i]);
    }
    visit_guards(arena, true);
}

void arena_close(Arena *arena) {
    if (arena->buffer && !subject.compile_only) {
        visit_guards(arena, false);
    }
    ggml_backend_buffer_free(arena->buffer);
}
