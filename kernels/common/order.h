// A total order of floats, so that ranks are a permutation even among NaNs.

INLINE u32 order_key(float v, bool descending) {
    const u32 bits = as_uint(v), key = bits >> 31 ? ~bits : bits | 0x80000000u;
    return descending ? ~key : key;
}

INLINE bool goes_before(u32 key, u32 index, u32 other_key, u32 other_index) {
    return key < other_key || (key == other_key && index < other_index);
}
