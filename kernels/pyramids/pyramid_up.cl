// pyramid_up. A work-item makes one element, from the 3 by 3 around the source pixel that it is in.

#include "common/neighborhood.cl"

#if FLOATING
typedef float Total;
#else
typedef int Total;
#endif

static inline Total between(Total before, Total own, Total after, bool odd)
{
    return odd ? own * 4 + after * 4 : before + own * 6 + after;
}

kernel void pyramid_up(IMAGE_OF(PIXEL, dst), FRAME)
{
    EACH_ELEMENT(dst);
    const Frame frame = FRAME_AT(n, y >> 1, x >> 1);
    Total down[3];
    for (int k = 0; k < 3; k++)
        down[k] = between(tap(&frame, 0, k, c), tap(&frame, 1, k, c), tap(&frame, 2, k, c), y & 1);
    const Total total = between(down[0], down[1], down[2], x & 1);
#if FLOATING
    ROW(dst, n, y)[i] = total * (1.0f / 64.0f);
#else
    ROW(dst, n, y)[i] = (total + 32) >> 6;
#endif
}
