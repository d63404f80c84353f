#include "graph/graph.h"

#define OP_NAME(name, ...) #name,
static const char *const NAMES[OP_COUNT] = {"unknown", STEP_OPS(OP_NAME) OTHER_OPS(OP_NAME)};

const char *op_name(Op op) { return NAMES[op]; }

// Nodes are gathered into batches, each of which starts with the hash of the one before.
Hash graph_key(const Graph *graph) {
    u8 batch[KIB(8)];
    size_t used = 0;
    for (const Node *node = graph->nodes.items; node < graph->nodes.items + graph->nodes.count; node++) {
        const size_t size = offsetof(Node, sources) + node->source_count * sizeof(View);
        if (used + size > sizeof batch) {
            const Hash earlier = hash_bytes(batch, used, 0);
            memcpy(batch, &earlier, used = sizeof earlier);
        }
        memcpy(batch + used, node, size), used += size;
    }
    return hash_bytes(batch, used, 0);
}
