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
INLINE float load_half(GLOBAL const u8 *p) { return low_half(load_u16(p)); }

// Byte i of a word, times a factor that came from a half. Exact, and quicker than a conversion.
INLINE float byte_times(u32 bytes, u32 i, float factor) {
    return fma(as_float(pick_bytes(bytes, 0x4b000000, 0x7440 + i)), factor, -8388608.0f * factor);
}

// The commonest planes: runs of `run` bytes hold `run` weights in their lowest fields, the next `run` above, and so on.
INLINE u32 place_in_runs(u32 first_byte, u32 run, u32 bits, u32 i) {
    const u32 fields = 8 / bits;
    return (first_byte + i / (run * fields) * run + i % run) * 8 + i / run % fields * bits;
}
