// What the format headers are built from.

enum { LOW_PLANE, HIGH_PLANE };

typedef struct {
    float scale, addend;
} Scale;

INLINE Scale make_scale(float scale, float addend) {
    const Scale s = {scale, addend};
    return s;
}

INLINE u32 load_u16(GLOBAL const u8 *p) { return *(GLOBAL const u16 *)p; }
INLINE u32 load_u32(GLOBAL const u8 *p) { return *(GLOBAL const u32 *)p; }
INLINE u32 load_u16_pair(GLOBAL const u8 *p) { return load_u16(p) | load_u16(p + 2) << 16; }
INLINE float load_half(GLOBAL const u8 *p) { return low_half(load_u16(p)); }

// Word i of a run of one, two or four in a block's body. Only in a tile is a run aligned, so that it is one load.
INLINE u32 word_in(GLOBAL const u8 *run, u32 words, u32 i) {
#if TILED
    if (words == 4) return word_of(*(GLOBAL const uint4 *)run, i);
    if (words == 1) return load_u32(run);
    const uint2 two = *(GLOBAL const uint2 *)run;
    return i ? two.y : two.x;
#else
    return load_u16_pair(run + 4 * i);
#endif
}

INLINE u32 byte_in(GLOBAL const u8 *run, u32 words, u32 i) {
    return pick_bytes(word_in(run, words, i / 4), 0, 0x4440 + i % 4);
}

// Byte i of a word, times a factor that came from a half. Exact, and quicker than a conversion.
INLINE float byte_times(u32 bytes, u32 i, float factor) {
    return fma(as_float(pick_bytes(bytes, 0x4b000000, 0x7440 + i)), factor, -8388608.0f * factor);
}

// The commonest planes: runs of `run` bytes hold `run` weights in their lowest fields, the next `run` above, and so on.
INLINE u32 place_in_runs(u32 first_byte, u32 run, u32 bits, u32 i) {
    const u32 fields = 8 / bits;
    return (first_byte + i / (run * fields) * run + i % run) * 8 + i / run % fields * bits;
}

// Each of four bits becomes the lowest of a byte.
INLINE u32 bits_to_bytes(u32 nibble) { return nibble * 0x00204081u & 0x01010101u; }

#define CODEBOOK_IN(table) make_uint4(table[0], table[1], table[2], table[3])

// As look_up_nibbles, for any sixteen bytes.
INLINE u32 look_up_wide_nibbles(uint4 table, u32 nibbles) {
    const u32 low = pick_bytes(in_register(table.x), table.y, nibbles & 0x7777),
              high = pick_bytes(in_register(table.z), table.w, nibbles & 0x7777);
    return pick_bytes(low, high, 0x3210 | (nibbles >> 1 & 0x4444));
}
