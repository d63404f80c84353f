// FLASH_ATTN_EXT, with the making of its queries and the writing of its caches: kernels/attention/.
#include "ops/attention/attention.h"

#include "ops/attention/heads.h"
#include "ops/handover.h"
#include "ops/ops.h"
#include "ops/row_multiply.h"
#include "ops/steps.h"

#define LARGEST_FRESH_GROUP 32
#define LARGEST_KEPT_CACHE MIB(16) // of one layer; a larger one would only push all else out of L2
#define UNSPLIT_KEYS 256           // merging splits costs about as much as reading so many

static const char *refusal(const Node *node) {
    const View *s = node->sources;
    if (s[QUERIES].format != FORMAT_F32 || node->result.format != FORMAT_F32) return "its queries are not F32";
    for (int i = KEYS; i <= VALUES; i++) {
        if (!is_float_format(s[i].format) && !is_block_format(s[i].format)) return "its cache holds no floats";
        if (s[i].extent[0] > LARGEST_HEAD) return "its heads are larger than 1024";
        if (s[QUERIES].extent[2] % larger(s[i].extent[2], 1) || s[i].extent[3] != s[QUERIES].extent[3])
            return "its caches have an unexpected shape";
    }
    for (int i = QUERIES; i <= SINKS; i++)
        if (s[i].format && !has_dense_rows(&s[i])) return "its rows are not dense";
    if ((s[MASK].format && s[MASK].format != FORMAT_F16) || (s[SINKS].format && s[SINKS].format != FORMAT_F32))
        return "its mask or sinks have an unexpected type";
    return nullptr;
}

// Rows of all heads, side by side, as heads.
static View as_heads(const View *rows, const View *cached, u64 tokens) {
    View heads = *rows;
    memcpy(heads.extent, (u64[]){cached->extent[0], cached->extent[2], tokens, 1}, sizeof heads.extent);
    heads.stride[1] = format_bytes(rows->format, cached->extent[0]), heads.stride[2] = rows->stride[1];
    return heads;
}

// `read` is attention's source. The chain of the queries may be empty, and the others end in a cache write.
static HeadWork head_work(const Builder *b, const Chain *chain, const View *read) {
    View heads = queries_by_head(read);
    if (!chain->count) return (HeadWork){.source = heads, .result = heads};
    HeadWork work = {.result = heads = merged_sequences(&heads)};
    for (u32 i = 0; i < chain->count; i++) {
        const Node *node = chain_node(b, chain, i);
        if (node->op == OP_RMS_NORM) work.norm = node;
        if (node->op == OP_ROPE) work.rope = node;
        if (node->op == OP_HADAMARD) work.hadamard = node;
        if (node->op == OP_MUL && work.norm && !work.gain && is_row_vector(&node->sources[1], &heads)) work.gain = node;
        else if (node->op == OP_MUL) work.factors = &node->sources[1];
        if (node->op != OP_SET_ROWS) continue;
        heads = as_heads(node->sources, read, node->sources[0].extent[1]);
        work.rows = &node->sources[1];
        work.result = as_heads(&node->result, read, 2); // more than one, so that the stride stays
    }
    const View *source = work.rows && chain->count == 1 ? &heads : chain_node(b, chain, 0)->sources;
    work.source = same_extents(source, &heads) ? *source : reshaped(source, heads.extent);
    return work;
}

static bool eights_aligned(const View *v) {
    return is_block_format(v->format) || (v->extent[0] % 8 == 0 && rows_aligned(v, 16));
}

static bool suits_halves(const Node *node, const View *queries, u64 largest_head) {
    const View *s = node->sources;
    for (int i = KEYS; i <= VALUES; i++)
        if ((s[i].format != FORMAT_F16 && !is_block_format(s[i].format)) || !eights_aligned(&s[i]) ||
            s[i].extent[0] > largest_head)
            return false;
    return s[KEYS].extent[2] == s[VALUES].extent[2] && rows_aligned(queries, 16) && rows_aligned(&node->result, 16);
}

static bool suits_tiles(const Builder *b, const Node *node, const View *queries) {
    return b->adapter->matrix && suits_halves(node, queries, LARGEST_TILE_HEAD);
}

static u64 head_bytes(const View *cache) { return format_bytes(cache->format, cache->extent[0]); }

// Of a head's row in shared memory: an odd number of chunks, which spreads the banks, with room for the worst start.
static u64 staged_pitch(const View *cache) {
    const u64 bytes = head_bytes(cache), alignment = smaller(bytes & -bytes, 16);
    return (divide_up(bytes + 16 - alignment, 16) | 1) * 16;
}

static bool outgrows_cache(const Node *node) {
    const View *keys = &node->sources[KEYS];
    return view_rows(keys) * (head_bytes(keys) + head_bytes(&node->sources[VALUES])) > LARGEST_KEPT_CACHE;
}

// Of each warp's slot; 0 unless the caches are worth staging. A head must start at the same place in each row's chunks.
static u64 staged_bytes(const Adapter *adapter, const Node *node) {
    const View *keys = &node->sources[KEYS], *values = &node->sources[VALUES];
    if (!adapter->bulk_copy || !(is_block_format(keys->format) || is_block_format(values->format))) return 0;
    for (const View *v = keys; v <= values; v++)
        if ((v->extent[2] > 1 && v->stride[2] != head_bytes(v)) || (v->offset | v->stride[1] | v->stride[3]) % 16 ||
            v->extent[1] % KEYS_PER_STEP || head_bytes(v) % 2)
            return 0;
    return KEYS_PER_STEP * (staged_pitch(keys) + staged_pitch(values));
}

// True if the view is whole rows of the cache that the job writes.
static bool views_cache_rows(const View *view, const HeadWork *work) {
    const View *cache = &work->result;
    return view->offset >= cache->offset && view->stride[1] == cache->stride[2] &&
           (view->extent[2] == 1 || view->stride[2] == cache->stride[1]) &&
           (view->offset - cache->offset) % cache->stride[2] == 0;
}

static bool suits_fresh(const Builder *b, const Node *node, const HeadWork *work) {
    const View *s = node->sources;
    const bool halves = s[KEYS].format == FORMAT_F16 && s[VALUES].format == FORMAT_F16;
    return s[QUERIES].extent[1] * s[QUERIES].extent[3] == 1 && (halves || staged_bytes(b->adapter, node)) &&
           s[QUERIES].extent[2] <= LARGEST_FRESH_GROUP * s[KEYS].extent[2] && suits_tiles(b, node, &s[QUERIES]) &&
           views_cache_rows(&s[KEYS], &work[KEYS]) && views_cache_rows(&s[VALUES], &work[VALUES]) &&
           (b->adapter->group_shared_bytes >= KIB(64) || s[VALUES].extent[0] <= 128);
}

AttentionArgs start_attention(Builder *b, const char *kernel, const Node *node, const View *queries) {
    const View *s = node->sources;
    start_launch(b, kernel);
    constant(b, "KEY_SIZE", s[KEYS].extent[0]);
    constant(b, "VALUE_SIZE", s[VALUES].extent[0]);
    constant(b, "KEY_FORMAT", s[KEYS].format);
    constant(b, "VALUE_FORMAT", s[VALUES].format);
    constant(b, "MASKED", s[MASK].format != FORMAT_NONE);
    constant(b, "SINKS", s[SINKS].format != FORMAT_NONE);
    constant(b, "ALIBI", float_parameter(node, MAX_BIAS) > 0);
    constant(b, "SOFTCAP", float_parameter(node, SOFTCAP) != 0);
    return (AttentionArgs){.queries = operand_of(b, queries),
                           .keys = operand_of(b, &s[KEYS]),
                           .values = operand_of(b, &s[VALUES]),
                           .mask = operand_of(b, &s[MASK]),
                           .result = operand_of(b, &node->result),
                           .sinks = address_of(b, &s[SINKS]),
                           .tokens = (u32)queries->extent[1],
                           .heads = (u32)queries->extent[2],
                           .key_count = (u32)s[KEYS].extent[1],
                           .key_heads = (u32)s[KEYS].extent[2],
                           .value_heads = (u32)s[VALUES].extent[2],
                           .mask_heads = (u32)larger(s[MASK].extent[2], 1),
                           .mask_sequences = (u32)larger(s[MASK].extent[3], 1),
                           .scale = float_parameter(node, SCALE),
                           .max_bias = float_parameter(node, MAX_BIAS),
                           .softcap = float_parameter(node, SOFTCAP)};
}

// Where this is the only kernel for one token, a long cache is split so that it reaches all units of a GPU.
static bool emit_plain(Builder *b, const Node *node, const View *queries) {
    const Adapter *adapter = b->adapter;
    const u64 threads = adapter->is_cpu ? 32 : 128, rows = view_rows(queries);
    const u64 most_splits = adapter->is_cpu || adapter->matrix ? 1 : node->sources[KEYS].extent[1] / UNSPLIT_KEYS;
    const u64 splits = larger(smaller(8 * (u64)adapter->units / rows, most_splits), 1);
    const View partials =
        splits > 1 ? temporary(b, rows * splits * (node->result.extent[0] + PARTIAL_TAIL) * sizeof(float)) : (View){};
    AttentionArgs args = start_attention(b, "attention", node, queries);
    args.splits = (u32)splits, args.partials = address_of(b, &partials);
    constant(b, "ALIGNED", eights_aligned(&node->sources[KEYS]));
    constant(b, "SPLIT", splits > 1);
    const Grid grid = {.groups = rows * splits,
                       .threads = threads,
                       .shared_bytes = (threads / 32 + threads + queries->extent[0]) * sizeof(float)};
    if (!submit_launch(b, grid, &args, sizeof args)) return false;
    if (splits == 1) return true;
    args = start_attention(b, "join_splits", node, queries);
    args.splits = (u32)splits, args.partials = address_of(b, &partials);
    return submit_launch(b, (Grid){.groups = rows, .threads = threads}, &args, sizeof args);
}

static Grid row_grid(const Adapter *adapter, const Node *node) {
    const View *keys = &node->sources[KEYS];
    const u64 key_size = round_up(keys->extent[0], PANEL), value_size = round_up(node->result.extent[0], VALUE_SLICE);
    return (Grid){.groups = divide_up(query_rows(node), ATTENTION_ROWS) * keys->extent[2] * keys->extent[3],
                  .threads = value_size / VALUE_SLICE * ATTENTION_ROWS,
                  .shared_bytes = ATTENTION_ROWS * key_size * 2 +
                                  (key_size + value_size) / PANEL * PANEL_BYTES(has_row_multiply(adapter)) + 16,
                  .registers = row_multiply_registers(adapter)};
}

// Even with no matrix unit, it saves a GPU from reading the caches once for each query.
static bool suits_rows(const Adapter *adapter, const Node *node, const View *queries) {
    return !adapter->is_cpu && suits_halves(node, queries, LARGEST_TILE_HEAD) && queries->extent[1] >= 8 &&
           row_grid(adapter, node).shared_bytes <= adapter->group_shared_bytes - KIB(1);
}

static bool emit_row_attention(Builder *b, const Node *node, const View *queries) {
    const View *mask = &node->sources[MASK];
    AttentionArgs args = start_attention(b, "row_attention", node, queries);
    args.row_tiles = (u32)divide_up(query_rows(node), ATTENTION_ROWS);
    constant(b, "MASK_ALIGNED", mask->format && args.key_count % PANEL == 0 && rows_aligned(mask, 16));
    define_row_multiply(b);
    return submit_launch(b, row_grid(b->adapter, node), &args, sizeof args);
}

// Of a launch's Fresh, in shared memory.
static u64 fresh_bytes(const Node *node, u64 group, bool staged) {
    const u64 key_size = round_up(node->sources[KEYS].extent[0], 32);
    return group * (2 * key_size + 64) + key_size * (2 + sizeof(float)) +
           round_up(node->sources[VALUES].extent[0], 64) * 2 + round_up(group, 4) * sizeof(float) +
           (staged ? sizeof(float[2][LARGEST_TILE_HEAD]) : 0);
}

static void absorb_heads(Builder *b, const Node *node, const HeadWork *work, AttentionArgs *args) {
    const View *s = node->sources;
    args->first_key_row = (i64)((s[KEYS].offset - work[KEYS].result.offset) / s[KEYS].stride[1]);
    args->first_value_row = (i64)((s[VALUES].offset - work[VALUES].result.offset) / s[VALUES].stride[1]);
    for (int i = KEYS; i <= MASK; i++) reads_early(b, &s[i]);
    for (int i = KEYS; i <= VALUES; i++) reads_early(b, work[i].rows);
    const Node *rope = shared_rope(work, MAX_JOBS);
    for (int i = 1; rope && i <= 2; i++) reads_early(b, &rope->sources[i]);
}

void define_rows(Builder *b, const Node *node, u64 octets, u64 row_warps) {
    const View *s = node->sources, *mask = &s[MASK];
    constant(b, "GROUP", s[QUERIES].extent[2] / s[KEYS].extent[2]);
    constant(b, "OCTETS", octets);
    constant(b, "ROW_WARPS", row_warps);
    constant(b, "SHARED_ROWS", !row_warps);
    constant(b, "SKIPS",
             mask->format && mask->extent[2] == 1 && s[KEYS].extent[1] % KEYS_PER_STEP == 0 && rows_aligned(mask, 16));
}

// Of a launch whose warps share their rows, as many as have the registers beside a product. Staging needs fewer.
static u64 choose_warps(const Node *node, u64 staged) {
    return staged || larger(node->sources[KEYS].extent[0], node->sources[VALUES].extent[0]) <= 128 ? 8 : 4;
}

// `fresh` is nullptr unless the launch prepares one token's heads itself. It may then transform its results, too.
static bool emit_tiles(Builder *b, const Node *node, const View *queries, const HeadWork *fresh, u64 mixed_length) {
    const View *s = node->sources;
    const Adapter *adapter = b->adapter;
    const u64 group = queries->extent[2] / s[KEYS].extent[2], rows = queries->extent[1] * group,
              sets = s[KEYS].extent[2] * queries->extent[3];
    const u64 octets = divide_up(rows, 8) * sets > adapter->units && rows > 8 && !fresh &&
                               larger(s[KEYS].extent[0], s[VALUES].extent[0]) <= 128
                           ? 2
                           : 1;
    const u64 partial_bytes = 8 * octets * (s[VALUES].extent[0] + PARTIAL_TAIL) * sizeof(float);
    const bool shared_rows = fresh || divide_up(rows, 8 * octets) * sets <= 2 * (u64)adapter->units;
    const u64 staged = shared_rows ? staged_bytes(adapter, node) : 0, warp_bytes = larger(partial_bytes, staged);

    // With more work-groups than units, smaller ones all run at once.
    const bool crowded = divide_up(rows, 8 * octets) * sets > adapter->units && !fresh && !staged;
    u64 warps = !shared_rows || crowded ? 4 : octets == 1 ? choose_warps(node, staged) : 8;
    const u64 heads_bytes = fresh ? fresh_bytes(node, group, staged) : 0;
    while (warps > 4 && warps * warp_bytes + heads_bytes + KIB(1) > adapter->group_shared_bytes) warps /= 2;

    AttentionArgs args = start_attention(b, "tile_attention", node, queries);
    describe_heads(b, fresh, fresh ? MAX_JOBS : 0, group <= warps - 2 ? 32 : 16, &args.fresh);
    args.row_tiles = (u32)divide_up(rows, 8 * octets * (shared_rows ? 1 : warps));
    const u64 tiles = args.row_tiles * sets, steps = divide_up(args.key_count, KEYS_PER_STEP);
    const u64 unsplit_keys = 4 * tiles > adapter->units ? 4 * UNSPLIT_KEYS : UNSPLIT_KEYS; // a few splits gain little
    args.splits = shared_rows && args.key_count > unsplit_keys
                      ? (u32)clamped(adapter->units / tiles, 1, divide_up(steps, warps))
                      : 1;
    args.groups = (u32)(tiles * args.splits);
    if (args.splits > 1) {
        const View partials = temporary(b, args.groups * partial_bytes);
        args.partials = address_of(b, &partials);
        args.counters = draft_address(&b->draft, &b->scratch->memory, 0);
    }
    define_rows(b, node, octets, shared_rows ? 0 : warps);
    constant(b, "SPLIT", args.splits > 1);
    constant(b, "FRESH", fresh != nullptr);
    constant(b, "PREFETCHES", shared_rows && steps > args.splits * warps && !staged);
    const bool early = !fresh && shared_rows && !staged && !(s[MASK].format && written_by_last_launch(b, &s[MASK]));
    if (early) reads_early(b, &s[MASK]);
    constant(b, "EARLY_MASK", early);
    constant(b, "EARLY_CACHES",
             early && adapter->dependent_launch && b->launches.count &&
                 reads_all_early(b, (const View *[]){&s[KEYS], &s[VALUES]}, 2));
    constant(b, "COLD_ARGUMENTS", true);
    constant(b, "MIXED_LENGTH", mixed_length);
    constant(b, "READ_ONCE", staged && outgrows_cache(node));
    constant(b, "STAGED_BLOCKS", staged != 0);
    constant(b, "KEY_PITCH", staged_pitch(&s[KEYS]));
    constant(b, "VALUE_PITCH", staged_pitch(&s[VALUES]));

    Grid grid = {.groups = args.groups,
                 .threads = 32 * warps,
                 .shared_bytes = heads_bytes + (shared_rows ? warps * warp_bytes : 0)};
    if (fresh) absorb_heads(b, node, fresh, &args);
    if (shared_rows && octets == 1 && adapter->dependent_launch && !crowded) {
        grid.groups = larger(grid.groups, adapter->units);
        make_resident(adapter, ATTENTION_REGISTERS, &grid);
    }
    if (!submit_launch(b, grid, &args, sizeof args)) return false;
    if (2 * (u64)args.groups <= grid.groups) offer_lookahead(b, offsetof(AttentionArgs, lookahead));
    return true;
}

static Node fold_query_scale(const Builder *b, const Fusion *fusion) {
    Node node = b->nodes[fusion->after[0].nodes[0]];
    float scale = float_parameter(&node, SCALE);
    for (u32 i = 0; i < fusion->before[QUERIES].count; i++) {
        const Node *making = chain_node(b, &fusion->before[QUERIES], i);
        if (making->op == OP_SCALE) scale *= float_parameter(making, 0);
    }
    memcpy(&node.parameters[SCALE], &scale, sizeof scale);
    return node;
}

static bool emit_any(Builder *b, const Node *node, const View *queries) {
    if (!b->adapter->matrix && suits_rows(b->adapter, node, queries)) return emit_row_attention(b, node, queries);
    if (suits_halves(node, queries, LARGEST_HEAD) && suits_wgmma_attention(b->adapter, node))
        return emit_wgmma_attention(b, node, queries);
    return suits_tiles(b, node, queries) ? emit_tiles(b, node, queries, nullptr, 0) : emit_plain(b, node, queries);
}

static bool emit_in_parts(Builder *b, const Node *node, const View *queries) {
    const u64 heads = node->sources[KEYS].extent[2], scratch_top = b->scratch_top;
    const u64 each = b->adapter->matrix && suits_halves(node, queries, LARGEST_HEAD) ? heads_to_widen(node) : 0;
    if (!each) return emit_any(b, node, queries);
    for (u64 first = 0; first < heads; first += each) {
        Node part = *node;
        part.sources[QUERIES] = *queries, b->scratch_top = scratch_top;
        if (!widen_heads(b, &part, first, smaller(each, heads - first)) || !emit_any(b, &part, &part.sources[QUERIES]))
            return false;
    }
    return true;
}

// Queries that need making go to a temporary, since their own address may hold something else by now.
static bool emit_prologue(Builder *b, const Fusion *fusion, HeadWork *work, View *queries) {
    if (!fusion->before[QUERIES].count) return emit_heads(b, work + KEYS, MAX_JOBS - KEYS);
    const View made = temporary(b, view_elements(queries) * sizeof(float));
    queries->buffer = work[QUERIES].result.buffer = made.buffer;
    queries->offset = work[QUERIES].result.offset = made.offset;
    return emit_heads(b, work, MAX_JOBS);
}

// An average of halves needs no scale.
static bool hands_over(const Builder *b, const Chain *chain, const Node *node, const View *queries) {
    const View *s = node->sources;
    return chain->count == 1 && find_receiver(b, chain) && s[KEYS].format == FORMAT_F16 &&
           s[VALUES].format == FORMAT_F16 && !s[SINKS].format && suits_halves(node, queries, LARGEST_HEAD) &&
           suits_wgmma_attention(b->adapter, node) && !splits_wgmma_attention(b->adapter, node);
}

static bool emit(Builder *b, const Fusion *fusion) {
    Node node = fold_query_scale(b, fusion);
    const Node *hadamard = fusion->after[0].count > 1 ? &b->nodes[chain_end(&fusion->after[0])] : nullptr;
    View queries = node.sources[QUERIES];
    node.result = chain_result(b, &fusion->after[0]);
    if (fusion->before[KEYS].count) {
        HeadWork work[MAX_JOBS];
        for (int i = 0; i < MAX_JOBS; i++) work[i] = head_work(b, &fusion->before[i], &node.sources[i]);
        if (suits_fresh(b, &node, work))
            return emit_tiles(b, &node, &queries, work, hadamard ? hadamard->result.extent[0] : 0);
        if (!emit_prologue(b, fusion, work, &queries)) return false;
        for (int i = KEYS; i <= VALUES; i++)
            if (!note_write(b, &b->nodes[chain_end(&fusion->before[i])].result)) return false;
    }
    if (hands_over(b, fusion->after, &node, &queries)) {
        node.result = hand_over(b, fusion->after, false);
        return emit_wgmma_attention(b, &node, &queries);
    }
    if (!emit_in_parts(b, &node, &queries)) return false;
    if (!hadamard) return true;
    const HeadWork in_place = {.hadamard = hadamard, .source = hadamard->result, .result = hadamard->result};
    return emit_heads(b, &in_place, 1);
}

const Family attention_family = {refusal, emit};
