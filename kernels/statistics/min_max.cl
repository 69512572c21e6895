// min_max, as a two-pass reduction.

#include "statistics/reduction.cl"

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
