// min_max, as the two-pass reduction that reduction.cl describes.
// A part's results are its minimum and maximum keys. The pixel's index is in the low 32 bits, so that the first wins.

#include "statistics/reduction.cl"

kernel void extremes(PARTS, ARRAY(long, results) MASK)
{
    EACH_PART;
    long min_key = LONG_MAX, max_key = LONG_MIN;
    for (long p = part; p < pixels; p += parts) {
        if (!IS_COUNTED(p))
            continue;
        const long key = to_key(src[p]) * 0x100000000L;
        min_key = min(min_key, key + p);
        max_key = max(max_key, key + (INT_MAX - p));
    }
    results += results_offset + 2 * (plane * parts + part);
    results[0] = min_key;
    results[1] = max_key;
}

kernel void locate(ARRAY(const long, results), long width, long parts, ARRAY(PIXEL, min_values),
                   ARRAY(PIXEL, max_values), ARRAY(int, min_points), ARRAY(int, max_points))
{
    EACH_PLANE;
    results += results_offset + 2 * plane * parts;
    long min_key = LONG_MAX, max_key = LONG_MIN;
    for (int part = 0; part < parts; part++) {
        min_key = min(min_key, results[2 * part]);
        max_key = max(max_key, results[2 * part + 1]);
    }
    const bool is_empty = min_key == LONG_MAX;  // No pixel counted.
    min_values[min_values_offset + plane] = from_key(is_empty ? 0 : min_key >> 32);
    max_values[max_values_offset + plane] = from_key(is_empty ? 0 : max_key >> 32);
    const int min_index = min_key & INT_MAX, max_index = INT_MAX - (max_key & INT_MAX);
    min_points += min_points_offset + 2 * plane;
    max_points += max_points_offset + 2 * plane;
    min_points[0] = is_empty ? -1 : min_index % width;
    min_points[1] = is_empty ? -1 : min_index / width;
    max_points[0] = is_empty ? -1 : max_index % width;
    max_points[1] = is_empty ? -1 : max_index / width;
}
