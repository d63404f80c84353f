// The integer names that kernels use too, and small arithmetic.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

#define COUNT_OF(array) (sizeof(array) / sizeof(typeof(*(array))))
#define KIB(n) ((u64)(n) << 10)
#define MIB(n) ((u64)(n) << 20)

static inline u64 smaller(u64 a, u64 b) { return a < b ? a : b; }
static inline u64 larger(u64 a, u64 b) { return a > b ? a : b; }
static inline u64 clamped(u64 v, u64 least, u64 most) { return larger(least, smaller(v, most)); }
static inline u64 divide_up(u64 a, u64 b) { return (a + b - 1) / b; }
static inline u64 round_up(u64 a, u64 b) { return divide_up(a, b) * b; }

static inline u64 power_of_two_from(u64 v) {
    u64 power = 1;
    while (power < v) power *= 2;
    return power;
}
