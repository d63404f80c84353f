// An element's coordinates.
#include "args/operand.h"

typedef struct {
    u32 i[4];
    i32 picked; // the row that an index tensor chose; negative for none
} Place;

INLINE Place make_place(u32 i0, u32 i1, u32 i2, u32 i3) {
    const Place place = {{i0, i1, i2, i3}, 0};
    return place;
}

// The first element of the n-th row of a tensor.
INLINE Place row_place(u32 n, const u32 *extent) {
    return make_place(0, n % extent[1], n / extent[1] % extent[2], n / extent[1] / extent[2]);
}

INLINE GLOBAL u8 *row_at(Env env, const Operand *operand, u64 i1, u32 i2, u32 i3) {
    return at(env, operand->at) + i1 * operand->stride[1] + i2 * operand->stride[2] + i3 * operand->stride[3];
}

INLINE GLOBAL u8 *element_at(Env env, const Operand *operand, Place place) {
    return row_at(env, operand, place.i[1], place.i[2], place.i[3]) + place.i[0] * operand->stride[0];
}
