// A rank filter of bytes over a rectangle, by Huang's sliding histogram. A work-item walks down `strip` rows of one column of
// elements. At each step one row of taps enters its histogram and one leaves, and the result moves on from the last one.
// Defines: GROUP_X.

#include "common/neighborhood.cl"

#define RUN 4  // taps that are loaded before any is counted

// Adds `change` to the bins of one row of the window, and returns how that changes the number of taps below `value`.
static inline int count_row(local ushort *bins, const Neighborhood *window, int row, int wide, int c, int change, int value)
{
    int below = 0;
    for (int column = 0; column < wide; column += RUN) {
        int taps[RUN];
        EACH(k, RUN)
            taps[k] = tap(window, row, min(column + k, wide - 1), c);
        EACH(k, RUN)
            if (column + k < wide) {
                bins[taps[k] * GROUP_X] += change;
                below += taps[k] < value;
            }
    }
    return below * change;
}

kernel void rank_by_histograms(IMAGE_OF(PIXEL, dst), NEIGHBORHOOD, long tall, long wide, long wanted_rank, long strip)
{
    local ushort histograms[256][GROUP_X];
    EACH_STRIP(dst, (int)strip);
    const Neighborhood window = NEIGHBORHOOD_AT(n, top, x);
    local ushort *bins = histograms[0] + get_local_id(0);
    for (int bin = 0; bin < 256; bin++)
        bins[bin * GROUP_X] = 0;
    int value = tap(&window, tall / 2, wide / 2, c), below = 0;
    for (int y = 1 - tall; y < count; y++) {
        below += count_row(bins, &window, y + tall - 1, wide, c, 1, value);
        if (y < 0)
            continue;
        while (below > wanted_rank)
            below -= bins[--value * GROUP_X];
        while (below + bins[value * GROUP_X] <= wanted_rank)
            below += bins[value++ * GROUP_X];
        ROW(dst, n, top + y)[i] = value;
        below += count_row(bins, &window, y, wide, c, -1, value);
    }
}
