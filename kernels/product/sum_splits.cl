// Ends a tile product whose length was split: adds the partial sums in order, and applies the steps.
#include "product/results.h"

// A thread takes four rows.
INLINE void run(const ProductArgs *a, Env env) {
    const u32 rows = a->bands * BAND_ROWS, groups = divide_up(rows, 4 * THREADS), n = group_index() / groups;
    const u32 row = 4 * (group_index() % groups * THREADS + thread_index());
    const u32 column = n / a->columns * a->packed.batch_columns + n % a->columns;
    await_predecessor(env);
    if (row >= rows) return;
    float sums[2][4] = {{0}};
    Results results = prepare_results(a, env, column, row, 4);
    _Pragma("unroll 4") for (u32 split = 0; split < a->splits; split++) {
        UNROLLED(side, GATED ? 2 : 1) {
            const float4 part = *(GLOBAL const float4 *)partial_sum_at(a, env, split, side, column, row);
            UNROLLED(i, 4) sums[side][i] += float_of(part, i);
        }
    }
    store_results(a, env, &results, 4, sums[0], sums[1]);
}

KERNEL(ProductArgs, run)
