// Finds a threshold in each image's histogram, as cpu_variants/statistics/auto_threshold.py explains.
// One work-group has each image, along axis 2. Its first lane finds the triangle's level alone.

#include "common/group_reduce.cl"
#include "common/image.cl"

#define HISTOGRAMS ARRAY(const int, counts), long bins, ARRAY(int, levels)
#define OPEN_HISTOGRAM \
    counts += counts_offset + get_global_id(2) * bins; \
    levels += levels_offset + get_global_id(2)

DEFINE_SCAN(group_prefix_sum_long, long, a + b)

kernel void otsu_level(HISTOGRAMS)
{
    local long scratch[MAX_GROUP];
    OPEN_HISTOGRAM;
    const long scale = 0x100000000L / bins;
    long pixels, total, dark = 0, dark_total = 0, greatest = 0;
    EACH_IN_RUN(value, bins) {
        dark += counts[value];
        dark_total += counts[value] * scale * value;
    }
    dark = group_prefix_sum_long(scratch, dark, &pixels);
    dark_total = group_prefix_sum_long(scratch, dark_total, &total);
    int level = 0;
    EACH_IN_RUN(value, bins) {
        dark += counts[value];
        dark_total += counts[value] * scale * value;
        if (counts[value] && dark < pixels) {
            const long gap = (total - dark_total) / (pixels - dark) - dark_total / dark;
            const long variance = (gap * dark / pixels) * (gap * (pixels - dark) / pixels);
            if (variance > greatest)
                level = value, greatest = variance;
        }
    }
    const bool is_best = greatest == group_max_long(scratch, greatest);
    level = -group_max_long(scratch, is_best ? -level : LONG_MIN);
    if (!LANE)
        *levels = level;
}

kernel void triangle_level(HISTOGRAMS)
{
    if (LANE)
        return;
    OPEN_HISTOGRAM;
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
