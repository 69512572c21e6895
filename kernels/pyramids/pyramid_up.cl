// pyramid_up. A work-item computes one element, from the 3×3 window around the source pixel that contains it.

#include "common/neighborhood.cl"

#if FLOATING
typedef float Total;
#else
typedef int Total;
#endif

// Returns eight times the even or the odd output along one axis.
static inline Total interpolate(Total before, Total center, Total after, bool odd)
{
    return odd ? center * 4 + after * 4 : before + center * 6 + after;
}

kernel void pyramid_up(IMAGE_OF(PIXEL, dst), NEIGHBORHOOD)
{
    EACH_ELEMENT(dst);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y >> 1, x >> 1);
    Total column_totals[3];
    for (int k = 0; k < 3; k++)
        column_totals[k] = interpolate(tap(&window, 0, k, c), tap(&window, 1, k, c), tap(&window, 2, k, c), y & 1);
    const Total total = interpolate(column_totals[0], column_totals[1], column_totals[2], x & 1);
#if FLOATING
    ROW(dst, n, y)[i] = total * (1.0f / 64.0f);
#else
    ROW(dst, n, y)[i] = (total + 32) >> 6;
#endif
}
