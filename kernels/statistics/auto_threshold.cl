// Finds a threshold in each image's histogram, as cpu_variants/statistics/auto_threshold.py explains.
// One work-item has each image, along axis 2.

#include "common/image.cl"

#define HISTOGRAMS ARRAY(const int, counts), long bins, ARRAY(int, levels)
#define EACH_HISTOGRAM \
    if (get_global_id(0) || get_global_id(1)) \
        return; \
    counts += counts_offset + get_global_id(2) * bins; \
    levels += levels_offset + get_global_id(2)

kernel void otsu_level(HISTOGRAMS)
{
    EACH_HISTOGRAM;
    const long scale = 0x100000000L / bins;
    long pixels = 0, total = 0, dark = 0, dark_total = 0, greatest = 0;
    for (long value = 0; value < bins; value++) {
        pixels += counts[value];
        total += counts[value] * value * scale;
    }
    int level = 0;
    for (long value = 0; value < bins; value++) {
        dark += counts[value];
        dark_total += counts[value] * value * scale;
        if (counts[value] && dark < pixels) {
            const long gap = (total - dark_total) / (pixels - dark) - dark_total / dark;
            const long variance = (gap * dark / pixels) * (gap * (pixels - dark) / pixels);
            if (variance > greatest)
                level = value, greatest = variance;
        }
    }
    *levels = level;
}

kernel void triangle_level(HISTOGRAMS)
{
    EACH_HISTOGRAM;
    const int highest = bins - 1;
    int first = bins, last = 0, peak = 0;
    for (int value = 0; value <= highest; value++) {
        if (counts[value])
            first = min(first, value), last = value;
        if (counts[value] > counts[peak])
            peak = value;
    }
    first = max(first - 1, 0), last = min(last + 1, highest);
    const bool tail_is_bright = peak - first < last - peak;
    const int end = tail_is_bright ? highest : 0, direction = tail_is_bright ? -1 : 1;
    const int tail = tail_is_bright ? highest - last : first, top = (peak - end) * direction;
    int furthest = tail;
    long greatest = 0;
    for (int position = tail + 1; position <= top; position++) {
        const long depth = (long)counts[peak] * position - (long)(top - tail) * counts[end + direction * position];
        if (depth > greatest)
            furthest = position, greatest = depth;
    }
    *levels = end + direction * (furthest - 1);
}
