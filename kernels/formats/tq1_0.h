// TQ1_0: runs of 32, 16 and 4 bytes, then a half scale. A byte is a fraction of 256, and its leading digits in base 3
// are levels: five of them, or four in the last run. A run's first digits come first, then its second, and so on.

// Of the fractions in bytes 0 and 2.
INLINE u32 two_ternary_digits(u32 bytes, u32 power) {
    return ((bytes & 0x00ff00ff) * power & 0x00ff00ff) * 3 >> 8 & 0x00030003;
}

INLINE u32 tq1_0_levels(GLOBAL const u8 *block, u32 quarter, u32 n) {
    const u32 i = 64 * quarter + 4 * n;
    const u32 first_byte = i < 160 ? i % 32 : i < 240 ? 32 + i % 16 : 48;
    const u32 digit = i < 160 ? i / 32 : i < 240 ? (i - 160) / 16 : n % 4;
    const u32 bytes = load_u16_pair(block + first_byte), power = pick_bytes(0x1b090301, 81, 0x5550 + digit);
    return two_ternary_digits(bytes, power) | two_ternary_digits(bytes >> 8, power) << 8;
}

INLINE Scale tq1_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(load_half(head + 52), 0);
}
