// mean_deviation and min_max.
// Images are dense. The work-item for one of `parts` takes every `parts`th pixel, so that neighbours read neighbours;
// axis 2 is the image and the channel. One work-item for each of those then merges its parts.

#include "common/exact_math.cl"
#include "common/image.cl"

#define PARTS ARRAY(const PIXEL, src), long pixels, long channels, long parts
#define EACH_PART \
    const int part = get_global_id(0), plane = get_global_id(2); \
    if (part >= parts || get_global_id(1)) \
        return; \
    src += src_offset + plane / channels * pixels * channels + plane % channels
#define EACH_PLANE \
    const int plane = get_global_id(2); \
    if (get_global_id(0) || get_global_id(1)) \
        return

#if FLOATING
// Kahan's summation: `lost` is what rounding has taken from `total`.
static inline void add_up(float *total, float *lost, float value)
{
    const float sum = *total + (value + *lost);
    *lost = isfinite(sum) ? (value + *lost) - (sum - *total) : 0.0f;
    *total = sum;
}

// A power of two that brings values up to `peak` near to 1, so that their squares neither overflow nor vanish.
static inline float scale_for(float peak)
{
    return ldexp(1.0f, -clamp(ilogb(peak), -120, 120));
}

// A part gives its mean and its standard deviation.
kernel void sums(PARTS, ARRAY(float, results))
{
    EACH_PART;
    const float share = 1.0f / ((pixels - part + parts - 1) / parts);
    float mean = 0.0f, spread = 0.0f, lost = 0.0f, also_lost = 0.0f, peak = 0.0f;
    for (long p = part; p < pixels; p += parts) {
        add_up(&mean, &lost, src[p * channels] * share);
        peak = fmax(peak, fabs(src[p * channels]));
    }
    const float scale = scale_for(peak);
    for (long p = part; p < pixels; p += parts) {
        const float away = src[p * channels] * scale - mean * scale;
        add_up(&spread, &also_lost, away * share * away);
    }
    results += results_offset + 2 * (plane * parts + part);
    results[0] = mean, results[1] = sqrt(spread) / scale;
}

kernel void moments(ARRAY(const float, results), long pixels, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    EACH_PLANE;
    results += results_offset + 2 * plane * parts;
    float mean = 0.0f, spread = 0.0f, lost = 0.0f, also_lost = 0.0f, peak = 0.0f;
    for (int part = 0; part < parts; part++) {
        add_up(&mean, &lost, results[2 * part] * ((float)((pixels - part + parts - 1) / parts) / pixels));
        peak = fmax(peak, fmax(fabs(results[2 * part]), results[2 * part + 1]));
    }
    const float scale = scale_for(peak);
    for (int part = 0; part < parts; part++) {
        const float away = results[2 * part] * scale - mean * scale, deviation = results[2 * part + 1] * scale;
        const float share = (float)((pixels - part + parts - 1) / parts) / pixels;
        add_up(&spread, &also_lost, (deviation * deviation + away * away) * share);
    }
    means[means_offset + plane] = mean, deviations[deviations_offset + plane] = sqrt(spread) / scale;
}
#else
kernel void sums(PARTS, ARRAY(long, results))
{
    EACH_PART;
    long total = 0, squares = 0;
    for (long p = part; p < pixels; p += parts)
        total += src[p * channels], squares += (long)src[p * channels] * src[p * channels];
    results += results_offset + 2 * (plane * parts + part);
    results[0] = total, results[1] = squares;
}

// The steps of cpu_variants/statistics/mean_deviation.py.
kernel void moments(ARRAY(const long, results), long pixels, long parts, ARRAY(float, means), ARRAY(float, deviations))
{
    EACH_PLANE;
    results += results_offset + 2 * plane * parts;
    long total = 0, squares = 0;
    for (int part = 0; part < parts; part++)
        total += results[2 * part], squares += results[2 * part + 1];
    const long near = (2 * total + pixels + 65536 * pixels) / (2 * pixels) - 32768, rest = total - near * pixels;
    const float count = convert_float_rte(pixels), fraction = exact_divide(convert_float_rte(rest), count);
    const float spread = exact_divide(convert_float_rte(squares - near * (total + rest)), count);
    means[means_offset + plane] = (float)near + fraction;
    deviations[deviations_offset + plane] = exact_sqrt(fmax(spread - fraction * fraction, 0.0f));
}
#endif

// A part gives its least key and its greatest, each with a pixel's number in the low bits, so that the first wins.
kernel void extremes(PARTS, ARRAY(long, results))
{
    EACH_PART;
    long least = LONG_MAX, greatest = LONG_MIN;
    for (long p = part; p < pixels; p += parts) {
        const long key = to_key(src[p]) * 0x100000000L;
        least = min(least, key + p), greatest = max(greatest, key + (INT_MAX - p));
    }
    results += results_offset + 2 * (plane * parts + part);
    results[0] = least, results[1] = greatest;
}

kernel void locate(ARRAY(const long, results), long width, long parts, ARRAY(PIXEL, lows), ARRAY(PIXEL, highs),
                   ARRAY(int, low_at), ARRAY(int, high_at))
{
    EACH_PLANE;
    results += results_offset + 2 * plane * parts;
    long least = LONG_MAX, greatest = LONG_MIN;
    for (int part = 0; part < parts; part++)
        least = min(least, results[2 * part]), greatest = max(greatest, results[2 * part + 1]);
    lows[lows_offset + plane] = from_key(least >> 32), highs[highs_offset + plane] = from_key(greatest >> 32);
    const int low = least & INT_MAX, high = INT_MAX - (greatest & INT_MAX);
    low_at += low_at_offset + 2 * plane, high_at += high_at_offset + 2 * plane;
    low_at[0] = low % width, low_at[1] = low / width;
    high_at[0] = high % width, high_at[1] = high / width;
}
