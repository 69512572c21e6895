// min_max, as the two-pass reduction that reduction.cl describes.
// A part's results are its greatest negated key and its greatest key. Below each is the pixel's index, counted down from
// INT_MAX, so that the first wins.

#include "statistics/reduction.cl"

kernel void extremes(PARTS, ARRAY(long, results) MASK)
{
    local long scratch[MAX_GROUP];
    LOAD_RUN;
    EACH(is_greatest, 2) {
        int keys[RUN], best = INT_MIN, first = 0;  // No pixel has that key.
        EACH(k, RUN) {
            keys[k] = !counted[k] ? INT_MIN : is_greatest ? to_key(values[k]) : -to_key(values[k]);
            best = max(best, keys[k]);
        }
        EACH(k, RUN)
            first = keys[RUN - 1 - k] == best ? RUN - 1 - k : first;
        const long own = best == INT_MIN ? LONG_MIN : best * 0x100000000L + (INT_MAX - POSITION(first));
        const long result = group_max_long(scratch, own);
        if (!LANE)
            results[results_offset + 2 * (plane * parts + part) + is_greatest] = result;
    }
}

kernel void locate(ARRAY(const long, results), long width, long parts, ARRAY(PIXEL, min_values),
                   ARRAY(PIXEL, max_values), ARRAY(int, min_points), ARRAY(int, max_points))
{
    local long scratch[MAX_GROUP];
    const int plane = get_global_id(2);
    results += results_offset + 2 * plane * parts;
    long min_key = LONG_MIN, max_key = LONG_MIN;
    EACH_IN_TURNS(part, parts) {
        min_key = max(min_key, results[2 * part]);
        max_key = max(max_key, results[2 * part + 1]);
    }
    min_key = group_max_long(scratch, min_key);
    max_key = group_max_long(scratch, max_key);
    if (LANE)
        return;
    const bool is_empty = min_key == LONG_MIN;  // No pixel counted.
    min_values[min_values_offset + plane] = from_key(is_empty ? 0 : -(min_key >> 32));
    max_values[max_values_offset + plane] = from_key(is_empty ? 0 : max_key >> 32);
    const int min_index = INT_MAX - (min_key & INT_MAX), max_index = INT_MAX - (max_key & INT_MAX);
    min_points += min_points_offset + 2 * plane;
    max_points += max_points_offset + 2 * plane;
    min_points[0] = is_empty ? -1 : min_index % width;
    min_points[1] = is_empty ? -1 : min_index / width;
    max_points[0] = is_empty ? -1 : max_index % width;
    max_points[1] = is_empty ? -1 : max_index / width;
}
