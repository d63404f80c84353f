// The factor on a head's mask.
INLINE float alibi_slope(float max_bias, u32 head, u32 heads) {
    if (max_bias <= 0) return 1;
    u32 power = 1;
    while (2 * power <= heads) power *= 2;
    const float steps = head < power ? (float)(head + 1) : (float)(head - power) + 0.5f;
    return exp2(-max_bias * steps / (float)power);
}
