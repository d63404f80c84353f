// Applies a launch's elementwise steps. Loading is apart from applying, so that a kernel can load early.
#include "args/steps.h"
#include "common/place.h"
#include "formats/values.h"

INLINE float sigmoid(float x) { return fast_divide(1.0f, 1 + fast_exp2(-1.44269504f * x)); }
INLINE float hard_sigmoid(float x) { return fmin(1.0f, fmax(0.0f, (x + 3) / 6)); }
INLINE float gelu(float x) { return x * sigmoid(1.59576912f * x * (1 + 0.044715f * x * x)); }
INLINE float gelu_erf(float x) { return 0.5f * x * (1 + erf(x * 0.70710678f)); }

// Without log1p, whose branches slow the compiler when a product's results repeat them hundreds of times.
INLINE float softplus(float x) {
    const float e = fast_exp2(-1.44269504f * fabs(x)), s = fast_divide(e, 2 + e), t = s * s;
    const float tail = 1.0f / 7 + t * (1.0f / 9 + t * (1.0f / 11));
    return fmax(x, 0.0f) + 2 * s * (1 + t * (1.0f / 3 + t * (1.0f / 5 + t * tail)));
}

INLINE u32 step_code(u32 n) {
    return n == 0 ? STEP_0 : n == 1 ? STEP_1 : n == 2 ? STEP_2 : n == 3 ? STEP_3 : n == 4 ? STEP_4 : STEP_5;
}
INLINE u32 step_format(u32 n) { return step_code(n) >> STEP_FORMAT_SHIFT & 255; }
INLINE bool step_applies(u32 n, u32 owner) { return step_code(n) && (step_code(n) >> STEP_OWNER_SHIFT & 15) == owner; }

typedef struct {
    float y[MAX_STEPS];
} StepOperands;

INLINE float load_step_operand(Env env, const Step *steps, u32 n, Place place) {
    Place from = place;
    if (step_code(n) & STEP_REPEATS) {
        UNROLLED(d, 4) from.i[d] %= steps[n].extent[d];
    }
    if (step_code(n) & STEP_PICKS) from = make_place(place.i[0], (u32)max(place.picked, 0), 0, 0);
    const float y = load_dense(step_format(n), element_at(env, &steps[n].operand, from));
    return step_code(n) & STEP_PICKS && place.picked < 0 ? 0 : y;
}

INLINE void load_step_operands(Env env, const Step *steps, u32 owner, Place place, StepOperands *operands) {
    UNROLLED(n, MAX_STEPS) {
        if (step_format(n) && step_applies(n, owner)) operands->y[n] = load_step_operand(env, steps, n, place);
    }
}

INLINE float apply_step(u32 op, float x, float y, float p, float q) {
#define STEP_CASE(name, kind, parameters, result)                                                                      \
    if (op == STEP_##name) return result;
    STEP_OPS(STEP_CASE)
    return x;
}

INLINE float apply_steps(const Step *steps, u32 owner, const StepOperands *operands, float v, float joined) {
    UNROLLED(n, MAX_STEPS) {
        if (!step_applies(n, owner)) continue;
        const float y = step_format(n) ? operands->y[n] : step_code(n) & STEP_JOINS ? joined : v;
        const bool swapped = step_code(n) & STEP_SWAPPED;
        v = apply_step(step_code(n) & 255, swapped ? y : v, swapped ? v : y, steps[n].p, steps[n].q);
    }
    return v;
}

INLINE float run_steps(Env env, const Step *steps, Place place, float v) {
    StepOperands operands;
    load_step_operands(env, steps, 0, place, &operands);
    return apply_steps(steps, 0, &operands, v, 0);
}
