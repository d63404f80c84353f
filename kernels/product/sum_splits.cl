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
    for (u32 first = 0; first < a->splits; first += 4) {
        float4 parts[4][2]; // loaded whole, or the loads would take turns
        UNROLLED(n, GATED ? 8 : 4)
            parts[n % 4][n / 4] =
                *(GLOBAL const float4 *)partial_sum_at(a, env, min(first + n % 4, a->splits - 1), n / 4, column, row);
        UNROLLED(n, GATED ? 8 : 4) {
            UNROLLED(i, 4) sums[n / 4][i] += first + n % 4 < a->splits ? float_of(parts[n % 4][n / 4], i) : 0;
        }
    }
    store_results(a, env, &results, 4, sums[0], sums[1]);
}

KERNEL(ProductArgs, run)
