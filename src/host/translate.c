#include "host/translate.h"

#include <strings.h>

#include "base/log.h"
#include "host/level_tables.h"
#include "host/objects.h"
#include "ops/attention/heads.h"
#include "ops/ops.h"

#define KNOWN_IDS 256
#define MOST_NODES (1 << 17) // planning takes about 2 KiB of host memory for each

// What an op's number means, besides a member of Op.
enum { IS_VIEW = OP_COUNT, IS_UNARY, IS_GATE };

// Meanings are stored plus one, once they have been looked up.
typedef _Atomic u8 Meanings[KNOWN_IDS];

static u32 op_named(const char *name) {
    static const char *const VIEWS[] = {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
    for (size_t i = 0; i < COUNT_OF(VIEWS); i++)
        if (!strcmp(name, VIEWS[i])) return IS_VIEW;
    if (!strcmp(name, "UNARY")) return IS_UNARY;
    if (!strcmp(name, "GLU")) return IS_GATE;
    for (Op op = OP_UNKNOWN; op < OP_COUNT; op++)
        if (!strcmp(name, op_name(op))) return op;
    return OP_UNKNOWN;
}

static u32 outer_op(const HostTensor *t) {
    static Meanings ops;
    if ((u32)t->op >= KNOWN_IDS) return OP_UNKNOWN;
    if (!ops[t->op]) ops[t->op] = (u8)(1 + op_named(host.ggml.op_name(t->op)));
    return ops[t->op] - 1u;
}

// Of UNARY and GLU, whose first parameter says which one.
static Op inner_op(const HostTensor *t, bool gate) {
    static Meanings ops[2];
    const u32 id = (u32)t->parameters[0];
    if (id >= KNOWN_IDS) return OP_UNKNOWN;
    if (!ops[gate][id]) ops[gate][id] = (u8)(1 + op_named(host.ggml.op_desc(t)));
    const Op op = ops[gate][id] - 1;
    return is_step(op) || op == OP_XIELU ? op : OP_UNKNOWN;
}

static Format format_named(i32 type) {
    for (Format format = FORMAT_F32; format < FORMAT_COUNT; format++) {
        const BlockShape *shape = format_shape(format);
        if (!strcasecmp(host.ggml.type_name(type), format_name(format)) && host.ggml.type_size(type) == shape->bytes &&
            host.ggml.blck_size(type) == shape->weights)
            return learn_level_table(format, type) ? format : FORMAT_NONE;
    }
    return FORMAT_NONE;
}

// Into a view that is all zeros.
static void describe_view(const HostTensor *t, View *view) {
    static Meanings formats;
    const u32 type = (u32)t->type % KNOWN_IDS;
    if (!formats[type]) formats[type] = (u8)(1 + format_named(t->type));
    view->format = formats[type] - 1;
    memcpy(view->extent, t->extent, sizeof view->extent);
    memcpy(view->stride, t->stride, sizeof view->stride);
}

// A copy and a row write also list the tensor that their result is a view of, which Kiln has as the result.
static const HostTensor *source_of(const HostTensor *t, Op op, u32 i) {
    return (op == OP_CPY && i == 1) || (op == OP_SET_ROWS && i == 2) ? nullptr : t->sources[i];
}

// A gate with one source takes the two halves of its rows.
static bool splits_source(const HostTensor *t) { return outer_op(t) == IS_GATE && !t->sources[1]; }

// A product's second parameter may promise that its matrix is Hadamard's, so that a fast transform can stand in.
static bool is_hadamard(const Node *node) {
    const View *matrix = &node->sources[0], *x = &node->sources[1];
    const u64 length = x->extent[0];
    return node->op == OP_MUL_MAT && node->parameters[1] == 1 && node->source_count == 2 &&
           matrix->extent[1] == length && length >= SHORTEST_HADAMARD && length <= LARGEST_HEAD &&
           power_of_two_from(length) == length && x->format == FORMAT_F32 && has_dense_rows(x) &&
           has_dense_rows(&node->result);
}

// The node becomes an op of one of its two sources.
static void reduce_to(Op op, u32 source, Node *node, const HostTensor **tensors) {
    node->op = (u16)op, node->source_count = 1, node->parameters[0] = node->parameters[1] = 0;
    node->sources[0] = node->sources[source], node->sources[1] = (View){.producer = NO_NODE};
    tensors[0] = tensors[source];
}

// Without buffers, offsets and producers. Fills `tensors` with the host's tensor for each source.
static void describe_node(const HostTensor *t, Node *node, const HostTensor **tensors) {
    const u32 outer = outer_op(t), skipped = outer == IS_UNARY ? 1 : outer == IS_GATE ? 2 : 0;
    const bool splits = splits_source(t);
    memset(node, 0, sizeof *node);
    node->op = (u16)(skipped ? inner_op(t, outer == IS_GATE) : outer);
    node->first_reader = node->result.producer = NO_NODE;
    describe_view(t, &node->result);
    memcpy(node->parameters, t->parameters + skipped, sizeof t->parameters - skipped * sizeof(i32));
    bool known = node->result.format;
    for (u32 i = 0; i < HOST_SOURCES; i++) {
        const HostTensor *source = i == 1 && splits ? t->sources[0] : source_of(t, node->op, i);
        if (source) node->source_count = i + 1;
        if (i >= MAX_SOURCES) continue;
        tensors[i] = source, node->sources[i].producer = NO_NODE;
        if (source) describe_view(source, &node->sources[i]), known &= node->sources[i].format != FORMAT_NONE;
    }
    if (splits) {
        node->sources[0].extent[0] = node->sources[1].extent[0] = node->result.extent[0];
        node->sources[!t->parameters[1]].offset = node->result.extent[0] * node->sources[0].stride[0];
    }
    if (!known) node->op = OP_UNKNOWN;
    if (is_hadamard(node)) reduce_to(OP_HADAMARD, 1, node, tensors);
    for (u32 i = 0; i < 2 && node->op == OP_CONCAT && node->source_count == 2; i++)
        if (same_extents(&node->sources[i], &node->result)) reduce_to(OP_CONT, i, node, tensors); // the other is empty
}

static bool is_empty(const HostTensor *t) { return !t->extent[0] || !t->extent[1] || !t->extent[2] || !t->extent[3]; }

// Its result is the whole cache, which no other backend could be given.
static bool writes_no_rows(const HostTensor *t) { return outer_op(t) == OP_SET_ROWS && is_empty(t->sources[0]); }

const char *tensor_refusal(const HostTensor *tensor) {
    if (outer_op(tensor) == IS_VIEW || writes_no_rows(tensor)) return nullptr;
    Node node;
    const HostTensor *sources[MAX_SOURCES];
    describe_node(tensor, &node, sources);
    const HostTensor *matrix = tensor->sources[0];
    const bool splits = node.op == OP_MUL_MAT && !matrix->view_of && matrix->extent[2] * matrix->extent[3] == 1;
    for (int i = splits; i < HOST_SOURCES; i++)
        if (is_split(tensor->sources[i])) return "only a plain product can use a matrix whose rows are split";
    return op_refusal(&node);
}

// For each tensor of the window, in a table that is hashed by address.
struct TensorEntry {
    const HostTensor *tensor;
    i32 producer;
    i32 references; // from the window's nodes
};

// An unused entry if the tensor is not in the window.
static TensorEntry *entry_for(Translator *tr, const HostTensor *t) {
    size_t i = (size_t)((uintptr_t)t * 0x9e3779b97f4a7c15u >> 32);
    for (;; i++) {
        TensorEntry *entry = &tr->entries.items[i & (tr->entries.count - 1)];
        if (entry->tensor == t || !entry->tensor) return entry;
    }
}

// A view made outside the window may still be of a result inside it.
static i32 producer_of(Translator *tr, const HostTensor *t) {
    const TensorEntry *entry = entry_for(tr, t);
    if (entry->tensor != t && t->view_of) entry = entry_for(tr, t->view_of);
    return entry->tensor ? entry->producer : NO_NODE;
}

static void keep(Graph *graph, i32 node) {
    if (node != NO_NODE) graph->nodes.items[node].kept = true;
}

static bool locate(const HostTensor *t, View *view) {
    view->buffer = buffer_of(t);
    view->offset += offset_of(t);
    return view->buffer ||
           log_error("the tensor '%.64s' is not in a buffer of this device; compute it through ggml's scheduler",
                     t->name);
}

static bool refuse(const HostTensor *t, const char *refusal) {
    return log_error("cannot compute %s for '%.64s', because %s; compute it through ggml's scheduler",
                     host.ggml.op_desc(t), t->name, refusal);
}

// Then being in place is only a choice of address, since nobody else can see what is overwritten.
static bool replaces_private_source(Translator *tr, const HostTensor *t, const Node *node) {
    const HostTensor *source = t->sources[0];
    return is_step(node->op) && t->view_of == source && node->sources[0].producer != NO_NODE && host.has_use_counts &&
           !(source->flags & HOST_FLAG_OUTPUT) && host_use_count(tr->source, source) == 1;
}

// An op in place writes into another tensor, so whatever shares that memory must be where the host put it.
static void keep_shared_memory(Translator *tr, const HostTensor *t, Graph *graph, Node *node) {
    node->kept = true;
    keep(graph, producer_of(tr, t->view_of));
    for (int i = 0; i < HOST_SOURCES; i++)
        if (t->sources[i] && t->sources[i]->view_of == t->view_of) keep(graph, producer_of(tr, t->sources[i]));
}

// Under `-sm tensor`, ggml 0.12 zeroes a result that it never computed by scaling it, in a node that has no buffer.
static bool is_bare_zeroing(const HostTensor *t, const Node *node) {
    return node->op == OP_SCALE && !t->buffer && t->data == t->sources[0]->data && !t->parameters[0] &&
           !t->parameters[1];
}

static bool add_node(Translator *tr, const HostTensor *t, Graph *graph) {
    const i32 index = (i32)graph->nodes.count;
    Node *node = &graph->nodes.items[index];
    const HostTensor *sources[MAX_SOURCES];
    describe_node(t, node, sources);
    const char *refusal = op_refusal(node);
    if (refusal) return refuse(t, refusal);
    for (u32 i = 0; i < node->source_count; i++) {
        View *view = &node->sources[i];
        if (!sources[i]) continue;
        if (!locate(sources[i], view)) return false;
        if ((view->producer = producer_of(tr, sources[i])) == NO_NODE) continue;
        Node *producer = &graph->nodes.items[view->producer];
        if (!producer->uses++) producer->first_reader = index;
    }
    node->kept = !host.has_use_counts;
    if (t->view_of && !replaces_private_source(tr, t, node)) keep_shared_memory(tr, t, graph, node);
    graph->names.items[graph->nodes.count++] = t->name;
    if (!is_bare_zeroing(t, node)) return locate(t, &node->result);
    node->op = OP_FILL;
    return locate(t->sources[0], &node->result);
}

static bool add_moments(Translator *tr, const HostTensor *t, Graph *graph) {
    const size_t most = graph->nodes.count + ADAM_MOMENTS + (size_t)tr->source->node_count;
    if (!RESERVE(graph->nodes, most) || !RESERVE(graph->names, most)) return false;
    for (u32 order = 1; order <= ADAM_MOMENTS; order++) {
        if (!add_node(tr, t, graph)) return false;
        Node *node = &graph->nodes.items[graph->nodes.count - 1];
        node->parameters[0] = (i32)order;
        node->result = node->sources[moment_source(order)];
        keep(graph, node->result.producer);
        node->result.producer = NO_NODE;
    }
    return true;
}

static bool is_computed(const HostTensor *t) {
    return (!host.has_compute_flag || t->flags & HOST_FLAG_COMPUTE) && !is_empty(t) && !writes_no_rows(t);
}

// A result may stay unwritten only if all who could read it, or a view of it, are in this window. One that nothing
// reads is for a later graph. An observer of the window's last node may read that node's sources too.
static void keep_what_others_read(Translator *tr, Graph *graph) {
    const HostGraph *source = tr->source;
    for (i32 i = 0; host.has_use_counts && i < source->node_count; i++) {
        const HostTensor *t = source->nodes[i];
        const TensorEntry *entry = entry_for(tr, t);
        if (entry->tensor && entry->producer != NO_NODE &&
            (t->flags & HOST_FLAG_OUTPUT || !entry->references || entry->references != host_use_count(source, t)))
            keep(graph, entry->producer);
    }
    const HostTensor *last = source->nodes[source->node_count - 1];
    keep(graph, producer_of(tr, last));
    for (int i = 0; i < HOST_SOURCES; i++)
        if (last->sources[i]) keep(graph, producer_of(tr, last->sources[i]));
    for (size_t i = 0; i < graph->nodes.count; i++) graph->nodes.items[i].kept |= !graph->nodes.items[i].uses;
}

bool is_split_product(const HostTensor *t) {
    return outer_op(t) == OP_MUL_MAT && is_computed(t) && is_split(t->sources[0]);
}

bool translate_split_product(const HostTensor *t, Node *node) {
    const HostTensor *sources[MAX_SOURCES];
    const char *refusal = tensor_refusal(t);
    if (refusal) return refuse(t, refusal);
    describe_node(t, node, sources);
    node->kept = true;
    return locate(t->sources[1], &node->sources[1]) && locate(t, &node->result);
}

bool translate_graph(void *translator, Graph *graph) {
    Translator *tr = translator;
    const size_t count = (size_t)tr->source->node_count, slots = power_of_two_from(2 * count + 1);
    graph->nodes.count = 0;
    if (!count) return true;
    if (count > MOST_NODES)
        return log_error("a graph has %zu nodes, and Kiln takes at most %d; compute it in parts", count, MOST_NODES);
    if (!RESERVE(tr->entries, slots) || !RESERVE(graph->nodes, count) || !RESERVE(graph->names, count)) return false;
    tr->entries.count = slots;
    memset(tr->entries.items, 0, slots * sizeof(TensorEntry));

    for (size_t i = 0; i < count; i++) {
        const HostTensor *t = tr->source->nodes[i];
        const bool is_view = outer_op(t) == IS_VIEW;
        if (!is_view && !is_computed(t)) {
            if (is_empty(t) && outer_op(t) == OP_CPY) entry_for(tr, t->sources[0])->references++; // it reads nothing
            continue;
        }
        if (outer_op(t) == OP_OPT_STEP_ADAMW && !add_moments(tr, t, graph)) return false;
        if (!is_view && !add_node(tr, t, graph)) return false;
        const i32 producer = !is_view        ? (i32)graph->nodes.count - 1
                             : t->sources[0] ? producer_of(tr, t->sources[0])
                                             : NO_NODE;
        *entry_for(tr, t) = (TensorEntry){t, producer, 0};
        for (int s = 0; s < HOST_SOURCES; s++)
            if (t->sources[s]) entry_for(tr, t->sources[s])->references++;
    }
    keep_what_others_read(tr, graph);
    return true;
}
