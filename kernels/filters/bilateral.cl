// The bilateral filter, with the arithmetic of cpu_variants/filters/bilateral.py.
// A work-item computes one pixel. `positions` holds each tap's row and column in the window, with the centre first.
// `total` starts as the centre's weight.

#include "common/exact_math.cl"
#include "common/neighborhood.cl"

kernel void bilateral(IMAGE_OF(PIXEL, dst), NEIGHBORHOOD, ARRAY(const int, positions), ARRAY(const float, exponents),
                      long taps, float scale, long mantissa_exponent, float linear, float constant_term, float total)
{
    EACH_PIXEL(dst);
    OPEN(positions), OPEN(exponents);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y, x);
    float center[CHANNELS], sums[CHANNELS];
    for (int c = 0; c < CHANNELS; c++) {
        center[c] = tap(&window, positions[0], positions[1], c) * scale;
        sums[c] = 0.0f;
    }
    for (int t = 1; t < taps; t++) {
        float differences[CHANNELS], distance = 0.0f;
        for (int c = 0; c < CHANNELS; c++) {
            differences[c] = tap(&window, positions[2 * t], positions[2 * t + 1], c) * scale - center[c];
            distance += fabs(differences[c]);
        }
        const float exponent = exponents[t] - distance * distance;
        const int bits = exponent > 0.0f ? (int)exponent : 0;
        const float m = as_float((bits & 0x7FFFFF) | (int)mantissa_exponent);
        const float weight = as_float(bits & 0x7F800000) * ((m + linear) * m + constant_term);
        total += weight;
        for (int c = 0; c < CHANNELS; c++)
            sums[c] += differences[c] * weight;
    }
    for (int c = 0; c < CHANNELS; c++)
        ROW(dst, n, y)[x * CHANNELS + c] =
            ROUNDED(tap(&window, positions[0], positions[1], c) + exact_divide(sums[c], total * scale));
}
