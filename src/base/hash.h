#pragma once

#include "base/types.h"

// Wide enough to stand for what was hashed.
typedef struct {
    u64 low, high;
} Hash;

Hash hash_bytes(const void *bytes, size_t size, u64 seed);

static inline bool same_hash(Hash a, Hash b) { return a.low == b.low && a.high == b.high; }
