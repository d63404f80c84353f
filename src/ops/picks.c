// TOP_K_MASK: kernels/picks.cl.
#include "args/picks.h"
#include "ops/ops.h"

#define THREADS 256

enum { MASK, PICKS, SCORES, BLOCKS, EXTRAS }; // the last three may be absent

static bool is_list(const View *list, Format format, const View *result) {
    const u64 *e = result->extent;
    return !list->format || (list->format == format && has_extents(list, list->extent[0], e[1], e[2], e[3]));
}

static const char *refusal(const Node *node) {
    const View *s = node->sources, *result = &node->result, *blocks = &s[BLOCKS];
    if (!is_float_format(result->format) || s[MASK].format != result->format || !view_elements(&s[MASK]) ||
        s[MASK].extent[0] != result->extent[0] || !is_list(&s[PICKS], FORMAT_I32, result) ||
        !is_list(&s[SCORES], FORMAT_F32, result) || !is_list(&s[EXTRAS], FORMAT_I32, result) ||
        (blocks->format &&
         (blocks->format != FORMAT_I32 || (s[SCORES].format && s[SCORES].extent[0] != blocks->extent[1]))))
        return "it has unexpected types or shapes";
    return larger(view_rows(result), s[PICKS].extent[0] * blocks->extent[0]) > INT32_MAX
               ? "it has 2^31 rows or more, or picks that many cells"
               : nullptr;
}

static bool emit(Builder *b, const Fusion *fusion) {
    const Node *node = &b->nodes[fusion->after[0].nodes[0]];
    const View *s = node->sources, *blocks = &s[BLOCKS];
    start_launch(b, "picks");
    PicksArgs args = {.mask = operand_of(b, &s[MASK]),
                      .picks = operand_of(b, &s[PICKS]),
                      .scores = operand_of(b, &s[SCORES]),
                      .blocks = operand_of(b, blocks),
                      .extras = operand_of(b, &s[EXTRAS]),
                      .result = operand_of(b, &node->result),
                      .pick_count = (u32)s[PICKS].extent[0],
                      .candidates =
                          (u32)(blocks->format ? blocks->extent[1] : s[s[SCORES].format ? SCORES : MASK].extent[0]),
                      .block_length = blocks->format ? (u32)blocks->extent[0] : 1,
                      .extra_count = (u32)s[EXTRAS].extent[0]};
    copy_extents(args.mask_extent, &s[MASK]);
    copy_extents(args.extent, &node->result);
    constant(b, "FORMAT", node->result.format);
    constant(b, "SCORES", s[SCORES].format != FORMAT_NONE);
    constant(b, "BLOCKS", blocks->format != FORMAT_NONE);
    return submit_launch(b, (Grid){.groups = view_rows(&node->result), .threads = THREADS}, &args, sizeof args);
}

const Family picks_family = {refusal, emit};
