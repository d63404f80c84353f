// A prompt's rows would each convert the same quantized keys and values again. So these are converted once, into halves
// in scratch memory, for as many heads at a time as fit.
#include "ops/attention/attention.h"
#include "ops/ops.h"

#define FEWEST_ROWS 512
#define MOST_BYTES MIB(96)

static u64 head_bytes(const Node *node) {
    const View *keys = &node->sources[KEYS];
    return (keys->extent[0] + node->sources[VALUES].extent[0]) * keys->extent[1] * keys->extent[3] * 2;
}

// A slope or a mask for each head would have to follow the heads.
u64 heads_to_widen(const Node *node) {
    const View *s = node->sources;
    const u64 heads = s[KEYS].extent[2], most = MOST_BYTES / head_bytes(node);
    if (!(is_block_format(s[KEYS].format) || is_block_format(s[VALUES].format)) || query_rows(node) < FEWEST_ROWS ||
        !most)
        return 0;
    if (most >= heads) return heads;
    return s[MASK].extent[2] > 1 || float_parameter(node, MAX_BIAS) > 0 ? 0 : divide_up(heads, divide_up(heads, most));
}

static void keep_part(View *view, int dimension, u64 first, u64 count) {
    if (view->format) view->offset += first * view->stride[dimension], view->extent[dimension] = count;
}

static bool widen(Builder *b, View *cache) {
    if (!is_block_format(cache->format)) return true;
    View room = temporary(b, view_elements(cache) * 2);
    room.format = FORMAT_F16;
    const Node copy = {.result = reshaped(&room, cache->extent), .sources = {*cache}, .op = OP_CPY, .source_count = 1};
    *cache = copy.result;
    return emit_node(b, &copy);
}

bool widen_heads(Builder *b, Node *node, u64 first, u64 count) {
    View *s = node->sources;
    const u64 group = s[QUERIES].extent[2] / s[KEYS].extent[2];
    keep_part(&s[QUERIES], 2, first * group, count * group);
    keep_part(&s[SINKS], 0, first * group, count * group);
    keep_part(&node->result, 1, first * group, count * group);
    for (int i = KEYS; i <= VALUES; i++) keep_part(&s[i], 2, first, count);
    return widen(b, &s[KEYS]) && widen(b, &s[VALUES]);
}
