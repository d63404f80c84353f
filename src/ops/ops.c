#include "ops/ops.h"

#include "ops/attention/heads.h"
#include "ops/choice.h"

enum { UNARY = 1, BINARY = 2, GATE = 2, PICKED = 3 };

#define STEP_ROW(name, sources, parameters, result) {&map_family, sources, parameters},
#define OTHER_ROW(name, family, sources, parameters) {&family##_family, sources, parameters},

static const struct {
    const Family *family;
    u32 sources, parameters;
} OPS[OP_COUNT] = {{nullptr, 0, 0}, STEP_OPS(STEP_ROW) OTHER_OPS(OTHER_ROW)};

const Family *family_of(Op op) { return OPS[op].family; }

static inline const char *view_refusal(const View *view) {
    if ((view->extent[0] | view->extent[1] | view->extent[2] | view->extent[3]) > INT32_MAX)
        return "a dimension has 2^31 elements or more";
    return is_block_format(view->format) && !has_dense_rows(view) ? "the blocks of a quantized row are not adjacent"
                                                                  : nullptr;
}

// Newer hosts give new meanings to sources and words that used to be empty.
const char *op_refusal(const Node *node) {
    if (node->op == OP_UNKNOWN) return "Kiln does not have this op, or one of its types";
    if (node->source_count > OPS[node->op].sources) return "it has a source that Kiln does not know";
    for (u32 i = OPS[node->op].parameters; i < MAX_PARAMETERS; i++)
        if (node->parameters[i]) return "it has a parameter that Kiln does not know";
    if (!view_elements(&node->result)) return nullptr; // it is never computed
    for (const View *source = node->sources; source < node->sources + node->source_count; source++)
        if (source->format && !view_elements(source) && node->op != OP_TOP_K_MASK) // whose lists may be
            return "one of its sources is empty";
    const char *refusal = view_refusal(&node->result);
    for (u32 i = 0; !refusal && i < node->source_count; i++) refusal = view_refusal(&node->sources[i]);
    return refusal ? refusal : family_of(node->op)->refusal(node);
}

bool emit_fusion(Builder *b, const Fusion *fusion) {
    if (fusion->form == FORM_CHOICE) return emit_choice(b, fusion->after);
    if (fusion->form == FORM_PARTS) return emit_parts(b, fusion);
    return family_of(b->nodes[fusion->after[0].nodes[0]].op)->emit(b, fusion);
}

bool emit_node(Builder *b, const Node *node) {
    const Node *nodes = b->nodes;
    Node alone = *node;
    alone.kept = true, b->nodes = &alone;
    const bool ok = emit_fusion(b, &(Fusion){.after = {{.count = 1}}, .count = 1}) && note_write(b, &node->result);
    b->nodes = nodes;
    return ok;
}
