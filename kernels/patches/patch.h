// Finds the values of an image that lie under a result. The first AXES spatial axes are in use.
#include "args/patches.h"
#include "formats/values.h"

typedef struct {
    u32 i[AXIS_COUNT];
} Point;

// The n-th point of a volume's first channel or, for the last axis AXIS_CHANNEL, of its first batch.
INLINE Point nth_point(const Volume *volume, u32 n, u32 last_axis) {
    Point point = {{0, 0, 0, 0, 0}};
    UNROLLED(d, AXES) point.i[d] = n % volume->extent[d], n /= volume->extent[d];
    point.i[last_axis] = n;
    return point;
}

// The outer axes come first, so that neighbouring points share most of the sum.
INLINE GLOBAL u8 *point_at(Env env, const Volume *volume, Point point) {
    GLOBAL u8 *p = at(env, volume->at);
    UNROLLED(n, AXIS_COUNT) p += point.i[AXIS_COUNT - 1 - n] * volume->stride[AXIS_COUNT - 1 - n];
    return p;
}

INLINE u32 patch_size(const PatchArgs *a) { return a->weights.extent[0] * a->weights.extent[1] * a->weights.extent[2]; }

// Leaves `v` alone and returns false in the padding. A TRANSPOSED op steps over its result instead of its image.
INLINE bool load_tap(const PatchArgs *a, Env env, Point result, Point tap, u32 channel, float *v) {
    Point from = result;
    bool inside = true;
    UNROLLED(d, AXES) {
        const u32 shift = tap.i[d] * a->dilation[d] - a->pad[d];
        if (TRANSPOSED) {
            const i32 spread = (i32)(result.i[d] - shift);
            inside &= spread % a->step[d] == 0;
            from.i[d] = (u32)(spread / a->step[d]);
        } else {
            from.i[d] = result.i[d] * a->step[d] + shift;
        }
        inside &= from.i[d] < a->image.extent[d], from.i[d] = min(from.i[d], a->image.extent[d] - 1);
    }
    from.i[AXIS_CHANNEL] = channel;

    // A branch would keep the taps from sharing work.
    const float nearest = load_dense(IMAGE_FORMAT, point_at(env, &a->image, from));
    *v = inside ? nearest : *v;
    return inside;
}
