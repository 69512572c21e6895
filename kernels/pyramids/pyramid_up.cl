// pyramid_up. A work-item takes ROWS source elements, one below another. From the 3×3 window around each, it computes the
// four elements of the result that lie in it.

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
    EACH_STRIP(src, ROWS);
    const Neighborhood window = NEIGHBORHOOD_AT(n, top, x);
    Total taps[ROWS + 2][3];
    EACH(r, ROWS + 2)
        EACH(k, 3)
            taps[r][k] = window.image[window.rows[min(r, count + 1)] * window.stride + (window.columns[k] * channels + c)];
    EACH(y, 2 * ROWS) {
        Total totals[3];
        EACH(k, 3)
            totals[k] = interpolate(taps[y / 2][k], taps[y / 2 + 1][k], taps[y / 2 + 2][k], y & 1);
        EACH(is_odd, 2) {
            const Total total = interpolate(totals[0], totals[1], totals[2], is_odd);
            if (2 * top + y < (int)dst_height && 2 * x + is_odd < (int)dst_width)
#if FLOATING
                ROW(dst, n, 2 * top + y)[(2 * x + is_odd) * channels + c] = total * (1.0f / 64.0f);
#else
                ROW(dst, n, 2 * top + y)[(2 * x + is_odd) * channels + c] = (total + 32) >> 6;
#endif
        }
    }
}
