// mean_deviation, as the two-pass reduction that reduction.cl describes.
// A part's results are its mean and standard deviation for floats, and its exact sum and sum of squares for integers.
// The third is the number of its pixels that count.

#include "common/exact_math.cl"
#include "statistics/reduction.cl"

#if FLOATING
kernel void sums(PARTS, ARRAY(float, results) MASK)
{
    EACH_PART;
    int count = 0;
    for (long p = part; p < pixels; p += parts)
        count += IS_COUNTED(p) != 0;
    const float weight = 1.0f / max(count, 1);
    float mean = 0.0f, variance = 0.0f, error = 0.0f, variance_error = 0.0f, peak = 0.0f;
    for (long p = part; p < pixels; p += parts)
        if (IS_COUNTED(p)) {
            kahan_add(&mean, &error, src[p * channels] * weight);
            peak = fmax(peak, fabs(src[p * channels]));
        }
    const float scale = scale_for(peak);
    for (long p = part; p < pixels; p += parts)
        if (IS_COUNTED(p)) {
            const float difference = src[p * channels] * scale - mean * scale;
            kahan_add(&variance, &variance_error, difference * weight * difference);
        }
    results += results_offset + 3 * (plane * parts + part);
    results[0] = mean;
    results[1] = sqrt(variance) / scale;
    results[2] = count;
}

kernel void moments(ARRAY(const float, results), long width, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    EACH_PLANE;
    results += results_offset + 3 * plane * parts;
    int pixels = 0;
    for (int part = 0; part < parts; part++)
        pixels += (int)results[3 * part + 2];
    pixels = max(pixels, 1);
    float mean = 0.0f, variance = 0.0f, error = 0.0f, variance_error = 0.0f, peak = 0.0f;
    for (int part = 0; part < parts; part++) {
        kahan_add(&mean, &error, results[3 * part] * (results[3 * part + 2] / pixels));
        peak = fmax(peak, fmax(fabs(results[3 * part]), results[3 * part + 1]));
    }
    const float scale = scale_for(peak);
    for (int part = 0; part < parts; part++) {
        const float difference = results[3 * part] * scale - mean * scale, deviation = results[3 * part + 1] * scale;
        const float weight = results[3 * part + 2] / pixels;
        kahan_add(&variance, &variance_error, (deviation * deviation + difference * difference) * weight);
    }
    means[means_offset + plane] = mean;
    deviations[deviations_offset + plane] = sqrt(variance) / scale;
}
#else
kernel void sums(PARTS, ARRAY(long, results) MASK)
{
    EACH_PART;
    long total = 0, squares = 0, count = 0;
    for (long p = part; p < pixels; p += parts)
        if (IS_COUNTED(p)) {
            total += src[p * channels];
            squares += (long)src[p * channels] * src[p * channels];
            count++;
        }
    results += results_offset + 3 * (plane * parts + part);
    results[0] = total;
    results[1] = squares;
    results[2] = count;
}

// This follows cpu_variants/statistics/mean_deviation.py step by step.
kernel void moments(ARRAY(const long, results), long width, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    EACH_PLANE;
    results += results_offset + 3 * plane * parts;
    long total = 0, squares = 0, pixels = 0;
    for (int part = 0; part < parts; part++) {
        total += results[3 * part];
        squares += results[3 * part + 1];
        pixels += results[3 * part + 2];
    }
    pixels = max(pixels, 1L);
    const long rounded_mean = (2 * total + pixels + 65536 * pixels) / (2 * pixels) - 32768;
    const long remainder_sum = total - rounded_mean * pixels;
    const float count = convert_float_rte(pixels), fraction = exact_divide(convert_float_rte(remainder_sum), count);
    const float variance = exact_divide(convert_float_rte(squares - rounded_mean * (total + remainder_sum)), count);
    means[means_offset + plane] = (float)rounded_mean + fraction;
    deviations[deviations_offset + plane] = exact_sqrt(fmax(variance - fraction * fraction, 0.0f));
}
#endif
