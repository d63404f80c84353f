// Reductions over a row of x and the same row of y. A thread reads only the places that it writes, so a result may lie
// on either source.
#include "args/paired.h"
#include "common/team.h"
#include "formats/values.h"

typedef struct {
    GLOBAL const u8 *x, *y;
    GLOBAL u8 *result;
    u32 first, length;
    float held_x[HELD], held_y[HELD];
} Rows;

// Of the thread's n-th value from `start` on.
INLINE u64 offset_in(const Operand *operand, u32 start, u32 n) {
    return ((u64)start + n * TEAM) * (DENSE ? 4 : operand->stride[0]);
}

INLINE void load_pairs(const PairedArgs *a, const Rows *rows, u32 start, float *x, float *y) {
    UNROLLED(n, HELD) {
        const bool exists = start + n * TEAM < rows->length;
        x[n] = exists ? load_dense(FORMAT_F32, rows->x + offset_in(&a->x, start, n)) : 0;
        y[n] = exists ? load_dense(FORMAT_F32, rows->y + offset_in(&a->y, start, n)) : 0;
    }
}

#define FOR_EACH_PAIR(statement)                                                                                       \
    for (u32 start = rows.first; !LONG || start < rows.length; start += HELD * TEAM) {                                 \
        if (LONG) load_pairs(a, &rows, start, rows.held_x, rows.held_y);                                               \
        UNROLLED(n, HELD) {                                                                                            \
            const float x = rows.held_x[n], y = rows.held_y[n];                                                        \
            if (start + n * TEAM < rows.length) statement;                                                             \
        }                                                                                                              \
        if (!LONG) break;                                                                                              \
    }
#define STORE_EACH(value) FOR_EACH_PAIR(store_dense(FORMAT_F32, rows.result + offset_in(&a->result, start, n), value))

INLINE void store_total(Env env, Rows rows, float v) {
    v = reduce_team(env, SUM, 0, v);
    if (rows.length && rows.first == 0) store_dense(FORMAT_F32, rows.result, v);
}

INLINE void count_matches(const PairedArgs *a, Env env, Rows rows) {
    u32 count = 0;
    FOR_EACH_PAIR(count += as_uint(x) == as_uint(y))
    store_total(env, rows, (float)count);
}

// x has the logits and y the labels.
INLINE void cross_entropy(const PairedArgs *a, Env env, Rows rows) {
    float top = -INFINITY, total = 0;
    FOR_EACH_PAIR(top = fmax(top, x))
    top = reduce_team(env, MAXIMUM, 0, top);
    FOR_EACH_PAIR(total += exp(x - top))
    total = reduce_team(env, SUM, 1, total);
    if (KIND == PAIRED_LOSS) {
        const float log_total = log(total);
        float loss = 0;
        FOR_EACH_PAIR(loss = fma(y, log_total - (x - top), loss))
        store_total(env, rows, loss * a->share);
    } else {
        const float factor = load_dense(FORMAT_F32, at(env, a->gradient)) * a->share, inverse = 1 / total;
        STORE_EACH((exp(x - top) * inverse - y) * factor)
    }
}

// x is the gradient. y is what the norm took, or what the softmax gave.
INLINE void pass_back(const PairedArgs *a, Env env, Rows rows) {
    float products = 0, squares = 0;
    FOR_EACH_PAIR((products = fma(x, y, products), squares = fma(y, y, squares)))
    products = reduce_team(env, SUM, 0, products);
    if (KIND == PAIRED_SOFT_MAX_BACK) {
        STORE_EACH((x - products) * y * a->parameter)
    } else {
        const float length = (float)a->extent[0], mean = reduce_team(env, SUM, 1, squares) / length + a->parameter;
        const float along = products / (mean * length), factor = 1 / sqrt(mean);
        STORE_EACH((x - y * along) * factor)
    }
}

INLINE void run(const PairedArgs *a, Env env) {
    const Place place = row_place(team_index(), a->extent);
    Rows rows = {element_at(env, &a->x, place), element_at(env, &a->y, place), element_at(env, &a->result, place),
                 thread_index() % TEAM, place.i[3] < a->extent[3] ? a->extent[0] : 0};
    await_predecessor(env);
    if (!LONG) load_pairs(a, &rows, rows.first, rows.held_x, rows.held_y);
    if (KIND == PAIRED_MATCHES) count_matches(a, env, rows);
    else if (KIND == PAIRED_LOSS || KIND == PAIRED_LOSS_BACK) cross_entropy(a, env, rows);
    else pass_back(a, env, rows);
}

KERNEL(PairedArgs, run)
