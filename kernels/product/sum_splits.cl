// Ends a tile product whose length was split: adds the partial sums in order, and applies the steps.
#include "product/results.h"

INLINE void run(const ProductArgs *a, Env env) {
    const u32 rows = a->bands * BAND_ROWS, groups = divide_up(rows, THREADS), n = group_index() / groups;
    const u32 row = group_index() % groups * THREADS + thread_index();
    const u32 column = n / a->columns * a->packed.batch_columns + n % a->columns;
    await_predecessor(env);
    if (row >= rows) return;
    float sums[2] = {0, 0};
    _Pragma("unroll 8") for (u32 split = 0; split < a->splits; split++) {
        UNROLLED(side, GATED ? 2 : 1) sums[side] += *partial_sum_at(a, env, split, side, column, row);
    }
    store_result(a, env, column, row, sums[0], sums[1]);
}

KERNEL(ProductArgs, run)
