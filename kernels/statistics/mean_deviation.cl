// mean_deviation, as the two-pass reduction that reduction.cl describes.
// A part's results are its mean and standard deviation for floats, and its exact sum and sum of squares for integers.

#include "common/exact_math.cl"
#include "statistics/reduction.cl"

#if FLOATING
// Adds by Kahan's summation, in which `error` is what rounding has so far taken from `total`.
static inline void kahan_add(float *total, float *error, float value)
{
    const float sum = *total + (value + *error);
    *error = isfinite(sum) ? (value + *error) - (sum - *total) : 0.0f;
    *total = sum;
}

// Returns a power of two that scales `peak` to about 1, so that squares neither overflow nor underflow.
static inline float scale_for(float peak)
{
    return ldexp(1.0f, -clamp(ilogb(peak), -120, 120));
}

kernel void sums(PARTS, ARRAY(float, results))
{
    EACH_PART;
    const float weight = 1.0f / ((pixels - part + parts - 1) / parts);
    float mean = 0.0f, variance = 0.0f, error = 0.0f, variance_error = 0.0f, peak = 0.0f;
    for (long p = part; p < pixels; p += parts) {
        kahan_add(&mean, &error, src[p * channels] * weight);
        peak = fmax(peak, fabs(src[p * channels]));
    }
    const float scale = scale_for(peak);
    for (long p = part; p < pixels; p += parts) {
        const float difference = src[p * channels] * scale - mean * scale;
        kahan_add(&variance, &variance_error, difference * weight * difference);
    }
    results += results_offset + 2 * (plane * parts + part);
    results[0] = mean;
    results[1] = sqrt(variance) / scale;
}

kernel void moments(ARRAY(const float, results), long pixels, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    EACH_PLANE;
    results += results_offset + 2 * plane * parts;
    float mean = 0.0f, variance = 0.0f, error = 0.0f, variance_error = 0.0f, peak = 0.0f;
    for (int part = 0; part < parts; part++) {
        kahan_add(&mean, &error, results[2 * part] * ((float)((pixels - part + parts - 1) / parts) / pixels));
        peak = fmax(peak, fmax(fabs(results[2 * part]), results[2 * part + 1]));
    }
    const float scale = scale_for(peak);
    for (int part = 0; part < parts; part++) {
        const float difference = results[2 * part] * scale - mean * scale, deviation = results[2 * part + 1] * scale;
        const float weight = (float)((pixels - part + parts - 1) / parts) / pixels;
        kahan_add(&variance, &variance_error, (deviation * deviation + difference * difference) * weight);
    }
    means[means_offset + plane] = mean;
    deviations[deviations_offset + plane] = sqrt(variance) / scale;
}
#else
kernel void sums(PARTS, ARRAY(long, results))
{
    EACH_PART;
    long total = 0, squares = 0;
    for (long p = part; p < pixels; p += parts) {
        total += src[p * channels];
        squares += (long)src[p * channels] * src[p * channels];
    }
    results += results_offset + 2 * (plane * parts + part);
    results[0] = total;
    results[1] = squares;
}

// This follows cpu_variants/statistics/mean_deviation.py step by step.
kernel void moments(ARRAY(const long, results), long pixels, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    EACH_PLANE;
    results += results_offset + 2 * plane * parts;
    long total = 0, squares = 0;
    for (int part = 0; part < parts; part++) {
        total += results[2 * part];
        squares += results[2 * part + 1];
    }
    const long rounded_mean = (2 * total + pixels + 65536 * pixels) / (2 * pixels) - 32768;
    const long remainder_sum = total - rounded_mean * pixels;
    const float count = convert_float_rte(pixels), fraction = exact_divide(convert_float_rte(remainder_sum), count);
    const float variance = exact_divide(convert_float_rte(squares - rounded_mean * (total + remainder_sum)), count);
    means[means_offset + plane] = (float)rounded_mean + fraction;
    deviations[deviations_offset + plane] = exact_sqrt(fmax(variance - fraction * fraction, 0.0f));
}
#endif
