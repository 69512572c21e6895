// bilateral_filter, by the steps of cpu_variants/bilateral.py. Follows exact.cl and frame.cl.
// A work-item makes one pixel. `places` has each tap's row and column, the centre first.

kernel void bilateral(IMAGE_OF(PIXEL, dst), FRAME, ARRAY(const int, places), ARRAY(const float, exponents), long taps,
                      float falloff, float p0, float p1, float p2, float p3)
{
    EACH_PIXEL(dst);
    OPEN(places), OPEN(exponents);
    const Frame frame = FRAME_AT(n, y, x);
    float centre[CHANNELS], sums[CHANNELS], total = 1.0f;
    for (int c = 0; c < CHANNELS; c++)
        centre[c] = tap(&frame, places[0], places[1], c), sums[c] = 0.0f;
    for (int t = 1; t < taps; t++) {
        float differences[CHANNELS], distance = 0.0f;
        for (int c = 0; c < CHANNELS; c++) {
            differences[c] = (float)tap(&frame, places[2 * t], places[2 * t + 1], c) - centre[c];
            distance += fabs(differences[c]);
        }
        const float exponent = exponents[t] - distance * distance * falloff;
        const int bits = exponent > 0.0f ? (int)exponent : 0;
        const float m = as_float((bits & 0x7FFFFF) | 0x3F800000);
        const float weight = as_float(bits & 0x7F800000) * (((m * p0 + p1) * m + p2) * m + p3);
        total += weight;
        for (int c = 0; c < CHANNELS; c++)
            sums[c] += differences[c] * weight;
    }
    for (int c = 0; c < CHANNELS; c++)
        ROW(dst, n, y)[x * CHANNELS + c] = ROUNDED(centre[c] + exact_divide(sums[c], total));
}
