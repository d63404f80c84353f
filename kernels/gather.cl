// Ops whose every result is a function of its place and a few values of the sources x to w.
// A thread has RUN results, spread evenly along one row: they share the work of finding it, and neighbours stay
// adjacent.
#include "args/gather.h"
#include "common/place.h"
#include "formats/values.h"

INLINE float load_x(const GatherArgs *a, Env env, Place place) {
    if (is_dense(X_FORMAT)) return load_dense(X_FORMAT, element_at(env, &a->x, place));
    return load_value(X_FORMAT, row_at(env, &a->x, place.i[1], place.i[2], place.i[3]), place.i[0]);
}

INLINE float load_y(const GatherArgs *a, Env env, Place place) {
    return load_dense(Y_FORMAT, element_at(env, &a->y, place));
}

INLINE float load_float(Env env, const Operand *operand, Place place) {
    return load_dense(FORMAT_F32, element_at(env, operand, place));
}

INLINE bool is_in_x(const GatherArgs *a, Place place) {
    bool inside = true;
    UNROLLED(d, 4) inside &= place.i[d] < a->x_extent[d];
    return inside;
}

// The words are where y starts.
INLINE float joined(const GatherArgs *a, Env env, Place place) {
    if (is_in_x(a, place)) return load_x(a, env, place);
    UNROLLED(d, 4) place.i[d] -= a->words[d];
    return load_y(a, env, place);
}

// The words are where x starts.
INLINE float shifted(const GatherArgs *a, Env env, Place place) {
    UNROLLED(d, 4) {
        const i32 length = (i32)a->x_extent[d];
        i32 i = (i32)place.i[d] - a->words[d];
        if (KIND == GATHER_WRAPPED && (i %= length) < 0) i += length;
        if (KIND == GATHER_MIRRORED) i = i < 0 ? -i : i < length ? i : length - 2 - (i - length);
        place.i[d] = (u32)i;
    }
    return is_in_x(a, place) ? load_x(a, env, place) : 0;
}

// Keeps the diagonals from the first word to the second, and puts the first number on the others.
INLINE float band(const GatherArgs *a, Env env, Place place) {
    const i32 diagonal = (i32)(place.i[0] - place.i[1]);
    return diagonal >= a->words[0] && diagonal <= a->words[1] ? load_x(a, env, place) : a->numbers[0];
}

INLINE float sum_of_both(const GatherArgs *a, Env env, Place place) {
    return load_x(a, env, place) + load_y(a, env, place);
}

// The numbers are a start and a step.
INLINE float ramp(const GatherArgs *a, Env env, Place place) {
    return a->numbers[0] + a->numbers[1] * (float)place.i[0];
}

// A row has the cosines and then the sines of one time. The number is the logarithm of the longest period.
INLINE float waves(const GatherArgs *a, Env env, Place place) {
    const u32 count = a->extent[0] / 2;
    if (place.i[0] >= 2 * count) return 0;
    const float time = load_x(a, env, make_place(place.i[1], 0, 0, 0));
    const float angle = time * exp(-a->numbers[0] * (float)(place.i[0] % count) / (float)count);
    return place.i[0] < count ? cos(angle) : sin(angle);
}

// It has too many parameters for a step: factors for each side of zero, a slope, and a bound.
INLINE float xielu(const GatherArgs *a, Env env, Place place) {
    const float x = load_x(a, env, place);
    return a->numbers[2] * x + (x > 0 ? a->numbers[1] * x * x : a->numbers[0] * (expm1(fmin(x, a->numbers[3])) - x));
}

// When resizing, the first four numbers are the scales, and the last is where in a pixel its value stands.
// A quick division may fall just short of a whole quotient, which would pick the pixel before; so it is refined.
INLINE float unscaled(const GatherArgs *a, u32 d, float position) {
    const float scale = a->numbers[d], rough = fast_divide(position, scale);
    return rough + fast_divide(fma(-rough, scale, position), scale);
}

INLINE u32 clamped_to_x(const GatherArgs *a, u32 d, i32 i) { return min((u32)max(i, 0), a->x_extent[d] - 1); }
INLINE u32 nearest_index(const GatherArgs *a, u32 d, u32 i) {
    return clamped_to_x(a, d, (i32)unscaled(a, d, (float)i));
}

INLINE float nearest(const GatherArgs *a, Env env, Place place) {
    UNROLLED(d, 4) place.i[d] = nearest_index(a, d, place.i[d]);
    return load_x(a, env, place);
}

typedef struct {
    float centre, reach;
    i32 first, last;
} Filter;

// A smoothing filter widens to cover all that a shrunken pixel stands for, and stops at the edges. Others repeat them.
INLINE Filter filter_along(const GatherArgs *a, u32 d, u32 i) {
    Filter f;
    f.centre = unscaled(a, d, (float)i + a->numbers[4]) - a->numbers[4];
    f.reach = KIND == GATHER_SMOOTHED ? fmax(1.0f, 1 / a->numbers[d]) : KIND == GATHER_CUBIC ? 2.0f : 1.0f;
    f.first = (i32)floor(f.centre - f.reach) + 1, f.last = (i32)floor(f.centre + f.reach);
    if (KIND == GATHER_SMOOTHED) f.first = (i32)clamped_to_x(a, d, f.first), f.last = (i32)clamped_to_x(a, d, f.last);
    return f;
}

// The cubic is Keys's, with a slope of -3/4 at one pixel's distance.
INLINE float filter_weight(Filter f, i32 i) {
    const float t = fabs((float)i - f.centre);
    if (KIND != GATHER_CUBIC) return fmax(0.0f, 1 - t / f.reach);
    return t <= 1 ? 1 + t * t * (1.25f * t - 2.25f) : -0.75f * (t - 1) * (t - 2) * (t - 2);
}

INLINE float filtered(const GatherArgs *a, Env env, Place place) {
    const Filter columns = filter_along(a, 0, place.i[0]), rows = filter_along(a, 1, place.i[1]);
    const u32 i2 = nearest_index(a, 2, place.i[2]), i3 = nearest_index(a, 3, place.i[3]);
    float total = 0, weights = 0;
    for (i32 row = rows.first; row <= rows.last; row++) {
        for (i32 column = columns.first; column <= columns.last; column++) {
            const Place from = make_place(clamped_to_x(a, 0, column), clamped_to_x(a, 1, row), i2, i3);
            const float weight = filter_weight(rows, row) * filter_weight(columns, column);
            total = fma(weight, load_x(a, env, from), total), weights += weight;
        }
    }
    return weights > 0 ? total / weights : 0;
}

// Cuts dimensions 1 and 2 into square windows. The words are a window's side, and how many lie along dimension 1.
INLINE float windows(const GatherArgs *a, Env env, Place place) {
    const u32 side = a->words[0], columns = a->words[1];
    const Place from =
        make_place(place.i[0], place.i[3] % columns * side + place.i[1], place.i[3] / columns * side + place.i[2], 0);
    return is_in_x(a, from) ? load_x(a, env, from) : 0;
}

INLINE float reunited(const GatherArgs *a, Env env, Place place) {
    const u32 side = a->words[0], window = place.i[2] / side * a->words[1] + place.i[1] / side;
    return load_x(a, env, make_place(place.i[0], place.i[1] % side, place.i[2] % side, window));
}

// x has a row for each distance from a key, along dimension 1, to a query, along dimension 2.
INLINE float relative_rows(const GatherArgs *a, Env env, Place place) {
    return load_x(a, env, make_place(place.i[0], a->extent[1] - 1 - place.i[1] + place.i[2], 0, 0));
}

// A row of x is a square, whose side is the word. y has a term for each of its columns, and z for each of its rows.
INLINE float relative_bias(const GatherArgs *a, Env env, Place place) {
    Place column = place, row = place;
    column.i[0] %= (u32)a->words[0], row.i[0] /= (u32)a->words[0];
    return load_x(a, env, place) + load_y(a, env, column) + load_float(env, &a->z, row);
}

// Sums the streams along dimension 1, each times y, or if the word says so its sigmoid. The number scales the sum.
INLINE float weighed_streams(const GatherArgs *a, Env env, Place place) {
    float total = 0;
    for (; place.i[1] < a->x_extent[1]; place.i[1]++) {
        const float y = load_y(a, env, place);
        total = fma(load_x(a, env, place), a->words[0] ? 1 / (1 + exp(-y)) : y, total);
    }
    return total * a->numbers[0];
}

// Without a mixture y, each stream keeps to itself.
INLINE float mixed_streams(const GatherArgs *a, Env env, Place place) {
    Place in_x = place, in_y = make_place(place.i[1], 0, place.i[2], 0);
    float kept = Y_FORMAT ? 0 : load_x(a, env, place);
    _Pragma("unroll 4") for (in_x.i[1] = 0; Y_FORMAT && in_x.i[1] < a->x_extent[1]; in_x.i[1]++, in_y.i[1]++) {
        kept = fma(load_x(a, env, in_x), load_y(a, env, in_y), kept);
    }
    return fma(load_float(env, &a->z, place), load_float(env, &a->w, place), kept);
}

// Sums the copies of the result's shape that tile x.
INLINE float folded(const GatherArgs *a, Env env, Place place) {
    float total = 0;
    for (u32 i3 = place.i[3]; i3 < a->x_extent[3]; i3 += a->extent[3])
        for (u32 i2 = place.i[2]; i2 < a->x_extent[2]; i2 += a->extent[2])
            for (u32 i1 = place.i[1]; i1 < a->x_extent[1]; i1 += a->extent[1])
                for (u32 i0 = place.i[0]; i0 < a->x_extent[0]; i0 += a->extent[0])
                    total += load_x(a, env, make_place(i0, i1, i2, i3));
    return total;
}

// Sums the rows of x for which y names the result's row. Searching, unlike scattering, fixes the order of the sum.
INLINE float claimed_rows(const GatherArgs *a, Env env, Place place) {
    float total = 0;
    for (u32 row = 0; row < a->x_extent[1]; row++) {
        if (load_index(FORMAT_I32, element_at(env, &a->y, make_place(row, 0, 0, 0))) == place.i[1])
            total += load_x(a, env, make_place(place.i[0], row, 0, 0));
    }
    return total;
}

// Sums the products of a column of x and one of y. Loads go in batches, or they would take turns.
INLINE float outer_product(const GatherArgs *a, Env env, Place place) {
    GLOBAL const u8 *in_x = element_at(env, &a->x, make_place(place.i[0], 0, place.i[2], place.i[3]));
    GLOBAL const u8 *in_y = element_at(env, &a->y, make_place(place.i[1], 0, place.i[2], place.i[3]));
    float total = 0, x[32], y[32];
    ROLLED(batch, a->x_extent[1] / 32) {
        UNROLLED(i, 32) x[i] = load_dense(X_FORMAT, in_x), in_x += a->x.stride[1];
        UNROLLED(i, 32) y[i] = load_dense(Y_FORMAT, in_y), in_y += a->y.stride[1];
        UNROLLED(i, 32) total = fma(x[i], y[i], total);
    }
    for (u32 i = 0; i < a->x_extent[1] % 32; i++)
        total = fma(load_dense(X_FORMAT, in_x + i * a->x.stride[1]), load_dense(Y_FORMAT, in_y + i * a->y.stride[1]),
                    total);
    return total;
}

// In an optimizer's step, x is what changes and w holds the settings.
INLINE float setting(const GatherArgs *a, Env env, u32 i) { return load_float(env, &a->w, make_place(i, 0, 0, 0)); }

// The first setting is the learning rate, and the word says which is the decay.
INLINE float stepped(const GatherArgs *a, Env env, Place place, float slope) {
    const float rate = setting(a, env, 0);
    return load_x(a, env, place) * (1 - rate * setting(a, env, a->words[0])) - rate * slope;
}

INLINE float descent(const GatherArgs *a, Env env, Place place) {
    return stepped(a, env, place, load_y(a, env, place));
}

// A running mean of the gradient y, or of its square. The word is that power, and the setting for what the mean keeps.
INLINE float moment(const GatherArgs *a, Env env, Place place) {
    const float kept = setting(a, env, a->words[0]), y = load_y(a, env, place);
    return load_x(a, env, place) * kept + (a->words[0] == 1 ? y : y * y) * (1 - kept);
}

// y and z are the two moments.
INLINE float adam(const GatherArgs *a, Env env, Place place) {
    const float spread = sqrt(load_float(env, &a->z, place) * setting(a, env, ADAM_SECOND_CORRECTION));
    const float mean = load_y(a, env, place) * setting(a, env, ADAM_FIRST_CORRECTION);
    return stepped(a, env, place, mean / (spread + setting(a, env, ADAM_EPSILON)));
}

INLINE float result_at(const GatherArgs *a, Env env, Place place) {
#define GATHER_CASE(name, function)                                                                                    \
    if (KIND == GATHER_##name) return function(a, env, place);
    GATHER_KINDS(GATHER_CASE)
    return 0;
}

INLINE void run(const GatherArgs *a, Env env) {
    const u32 n = group_index() * THREADS + thread_index(), lanes = divide_up(a->extent[0], RUN);
    Place place = row_place(n / lanes, a->extent);
    UNROLLED(d, 4) work_out(place.i[d]);
    await_predecessor(env);
    if (n >= a->count) return;
    // Past the row's end a thread repeats its first result, since a branch would keep the results from sharing work.
    Place places[RUN];
    float v[RUN];
    UNROLLED(i, RUN) {
        places[i] = place;
        places[i].i[0] = n % lanes + (n % lanes + i * lanes < a->extent[0] ? i * lanes : 0);
        v[i] = result_at(a, env, places[i]);
    }
    UNROLLED(i, RUN) store_dense(RESULT_FORMAT, element_at(env, &a->result, places[i]), v[i]);
}

KERNEL(GatherArgs, run)
