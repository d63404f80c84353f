// Hides all cells of a mask's row but the picked ones and the extras. A work-group takes a row.
// With BLOCKS a pick stands for a list of cells. With SCORES it counts only if its score is above minus infinity.
#include "args/picks.h"
#include "common/place.h"
#include "formats/values.h"

INLINE GLOBAL u8 *entry(Env env, const Operand *operand, Place row, u32 i) {
    row.i[0] = i;
    return element_at(env, operand, row);
}

INLINE u32 load_cell(Env env, const Operand *list, Place row, u32 i) { return load_u32(entry(env, list, row, i)); }

INLINE void reveal(const PicksArgs *a, Env env, Place row, u32 cell) {
    Place in_mask = row;
    UNROLLED(d, 4) in_mask.i[d] %= a->mask_extent[d];
    if (cell < a->extent[0])
        store_dense(FORMAT, entry(env, &a->result, row, cell), load_dense(FORMAT, entry(env, &a->mask, in_mask, cell)));
}

INLINE void run(const PicksArgs *a, Env env) {
    const Place row = row_place(group_index(), a->extent);
    await_predecessor(env);
    for (u32 i = thread_index(); i < a->extent[0]; i += THREADS)
        store_dense(FORMAT, entry(env, &a->result, row, i), -INFINITY);
    group_barrier();
    for (u32 n = thread_index(); n < a->pick_count * a->block_length; n += THREADS) {
        const u32 pick = load_cell(env, &a->picks, row, n / a->block_length);
        if (pick < a->candidates && (!SCORES || load_dense(FORMAT_F32, entry(env, &a->scores, row, pick)) > -INFINITY))
            reveal(a, env, row,
                   BLOCKS ? load_cell(env, &a->blocks, make_place(0, pick, 0, 0), n % a->block_length) : pick);
    }
    for (u32 n = thread_index(); n < a->extra_count; n += THREADS)
        reveal(a, env, row, load_cell(env, &a->extras, row, n));
}

KERNEL(PicksArgs, run)
