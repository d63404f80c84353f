// TQ1_0: runs of 32, 16 and 4 bytes, then a half scale. A byte is a fraction of 256, and its leading digits in base 3
// are levels: five of them, or four in the last run. A run's first digits come first, then its second, and so on.

// Of the fractions in bytes 0 and 2. They come out in bytes 1 and 3.
INLINE u32 two_ternary_digits(u32 bytes, u32 power) { return (bytes * power & 0x00ff00ff) * 3; }

INLINE u32 tq1_0_levels(GLOBAL const u8 *body, u32 quarter, u32 n) {
    const u32 part = 4 * quarter + n / 4;
    const bool last = n >= 12 && quarter == 3;
    const u32 first_byte = last ? 48 : (part < 10 ? n / 4 % 2 * 16 : 32) + n % 4 * 4;
    const u32 digit = last ? n % 4 : part < 10 ? part / 2 : part - 10;
    const u32 bytes = word_in(body + first_byte, 1, 0), power = pick_bytes(0x1b090301, 81, 0x5550 + digit);
    return pick_bytes(two_ternary_digits(bytes & 0x00ff00ff, power),
                      two_ternary_digits(pick_bytes(bytes, 0, 0x4341), power), 0x7351);
}

INLINE Scale tq1_0_scale(GLOBAL const u8 *head, GLOBAL const u8 *tail, u32 quarter, u32 part) {
    return make_scale(load_half(tail), 0);
}
