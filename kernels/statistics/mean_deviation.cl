// mean_deviation, as the two-pass reduction that reduction.cl describes.
// A part's results are its mean and standard deviation for floats, and its exact sum and sum of squares for integers.
// The third is the number of its pixels that count.

#include "common/exact_math.cl"
#include "statistics/reduction.cl"

#if FLOATING
// Declares the `count`, `mean` and `deviation` of all the group's entries, each of which has three of its own.
#define POOL(EACH_ENTRY, entry_count, entry_mean, entry_deviation) \
    local float scratch[MAX_GROUP]; \
    float count = 0.0f, peak = 0.0f, mean = 0.0f, variance = 0.0f, error = 0.0f, variance_error = 0.0f; \
    EACH_ENTRY { \
        count += entry_count; \
        peak = fmax(peak, fmax(fabs(entry_mean), entry_deviation)); \
    } \
    count = group_sum_float(scratch, count); \
    const float scale = scale_for(group_max_float(scratch, peak)), divisor = fmax(count, 1.0f); \
    EACH_ENTRY \
        kahan_add(&mean, &error, entry_mean * scale * entry_count); \
    mean = group_sum_float(scratch, mean) / divisor; \
    EACH_ENTRY { \
        const float between = entry_mean * scale - mean, within = entry_deviation * scale; \
        kahan_add(&variance, &variance_error, (within * within + between * between) * entry_count); \
    } \
    const float deviation = sqrt(group_sum_float(scratch, variance) / divisor) / scale; \
    mean = isfinite(mean) ? clamp(mean / scale, -FLT_MAX, FLT_MAX) : mean

kernel void sums(PARTS, ARRAY(float, results) MASK)
{
    LOAD_RUN;
    EACH(k, RUN)
        values[k] = counted[k] ? values[k] : 0.0f;
    POOL(EACH(k, RUN), counted[k], values[k], 0.0f);
    if (LANE)
        return;
    results += results_offset + 3 * (plane * parts + part);
    results[0] = mean;
    results[1] = deviation;
    results[2] = count;
}

kernel void moments(ARRAY(const float, results), long width, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    const int plane = get_global_id(2);
    results += results_offset + 3 * plane * parts;
    POOL(EACH_IN_TURNS(part, parts), results[3 * part + 2], results[3 * part], results[3 * part + 1]);
    if (LANE)
        return;
    means[means_offset + plane] = mean;
    deviations[deviations_offset + plane] = deviation;
}
#else
// A part's sum has less than 30 bits, so one reduction takes it together with the count.
#define COUNT_BITS 16

kernel void sums(PARTS, ARRAY(long, results) MASK)
{
    local long scratch[MAX_GROUP];
    LOAD_RUN;
    int total = 0, count = 0;
    long squares = 0;
    EACH(k, RUN) {
        const int value = counted[k] ? values[k] : 0;
        total += value;
        squares += (long)value * value;
        count += counted[k];
    }
    const long both = group_sum_long(scratch, total * (1L << COUNT_BITS) + count);
    squares = group_sum_long(scratch, squares);
    if (LANE)
        return;
    results += results_offset + 3 * (plane * parts + part);
    results[0] = both >> COUNT_BITS;
    results[1] = squares;
    results[2] = both & ((1 << COUNT_BITS) - 1);
}

// This follows cpu_variants/statistics/mean_deviation.py step by step.
kernel void moments(ARRAY(const long, results), long width, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    local long scratch[MAX_GROUP];
    const int plane = get_global_id(2);
    results += results_offset + 3 * plane * parts;
    long total = 0, squares = 0, pixels = 0;
    EACH_IN_TURNS(part, parts) {
        total += results[3 * part];
        squares += results[3 * part + 1];
        pixels += results[3 * part + 2];
    }
    total = group_sum_long(scratch, total);
    squares = group_sum_long(scratch, squares);
    pixels = group_sum_long(scratch, pixels);
    if (LANE)
        return;
    pixels = max(pixels, 1L);
    const long rounded_mean = (2 * total + pixels + 65536 * pixels) / (2 * pixels) - 32768;
    const long remainder_sum = total - rounded_mean * pixels;
    const float count = convert_float_rte(pixels), fraction = exact_divide(convert_float_rte(remainder_sum), count);
    const float variance = exact_divide(convert_float_rte(squares - rounded_mean * (total + remainder_sum)), count);
    means[means_offset + plane] = (float)rounded_mean + fraction;
    deviations[deviations_offset + plane] = exact_sqrt(fmax(variance - fraction * fraction, 0.0f));
}
#endif
