// Collects a plan's launches. An op drafts one at a time: start_launch, its constants and operands, submit_launch.
#pragma once

#include "args/slab_map.h"
#include "jit/draft.h"
#include "memory/buffer.h"
#include "ops/fusion.h"

// Scratch memory starts with counters that are zero between launches.
#define COUNTER_BYTES KIB(4)

typedef struct {
    Range range;
    size_t launch;
} Write;

// Pairs of slot and token that were sorted by expert, at an offset in scratch memory.
typedef struct {
    View ids;
    u64 experts, width, offset;
    size_t end; // of the launches that have used them
} Route;

// See handover.h.
typedef struct {
    View halves, scales;
} Handover;

typedef struct {
    const Adapter *adapter;
    Heap *heap;
    const Node *nodes;
    Buffer *scratch;
    u64 scratch_top, scratch_peak;
    LIST(Launch) launches;
    LIST(Write) writes;     // of the launches that may still be running
    size_t first_unsettled; // launches before it have ended when a new one starts
    struct {
        size_t launch, offset; // of a Lookahead in that launch's arguments; 0 for none
    } lookahead;
    Route last_route;
    Handover handover;
    Draft draft;
} Builder;

static inline void start_launch(Builder *b, const char *kernel) { draft_start(&b->draft, kernel); }
static inline void constant(Builder *b, const char *name, u64 value) { define(&b->draft, name, value); }

// nullptr if the chain is shorter.
static inline const Node *chain_node(const Builder *b, const Chain *chain, u32 i) {
    return i < chain->count ? &b->nodes[chain->nodes[i]] : nullptr;
}

// Zero for an absent view.
Address address_of(Builder *b, const View *view);
Operand operand_of(Builder *b, const View *view);
void copy_extents(u32 *extent, const View *view);

// For slabs of so many rows. The view has 16-bit or F32 values, in rows that are aligned to 16 bytes.
bool map_slabs(const Builder *b, const View *view, u32 rows, SlabMap *map);

// Scratch memory for the present fusion.
View temporary(Builder *b, u64 bytes);

// The launch being drafted reads this before it awaits its predecessor.
void reads_early(Builder *b, const View *view);

// The same for several, which may be nullptr. False if that would hold the launch back, or if one is a result of this
// graph: its address is reused, so a unit's cache may hold what was there before.
bool reads_all_early(Builder *b, const View *const *views, size_t count);

bool written_by_last_launch(const Builder *b, const View *view);

bool submit_launch(Builder *b, Grid grid, const void *args, size_t args_bytes);

// The launch just submitted has time to fetch the weights that the next product names.
void offer_lookahead(Builder *b, size_t offset);
void use_lookahead(Builder *b, const View *weights);

// The launches so far have written this.
bool note_write(Builder *b, const View *view);

// Under dependent launch, a decoding step runs best with one work-group of each of two launches on every unit: the
// running one, and the next, which fetches ahead. Shared memory is padded so that exactly two fit.
// Attention runs between two products, and takes the unit's registers that one of them leaves.
#define PRODUCT_REGISTERS KIB(24)
#define ATTENTION_REGISTERS KIB(40)
u64 resident_shared_limit(const Adapter *adapter);
void make_resident(const Adapter *adapter, u64 registers, Grid *grid);
