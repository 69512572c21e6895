// FAST corner strengths, as cpu_variants/features/fast.py defines them. A work-item computes one pixel.

#include "common/image.cl"

// The x offset of point k is the y offset of point k + 4.
constant int CIRCLE_DY[16] = {-3, -3, -2, -1, 0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3};

// An arc of nine points has one of the two that are straight above and below, and one of the two to the sides.
static inline bool may_be_corner(global const uchar *center, int stride, int threshold)
{
    const int above = center[-3 * stride], below = center[3 * stride], left = center[-3], right = center[3];
    return min(max(above, below), max(left, right)) > *center + threshold ||
           max(min(above, below), min(left, right)) < *center - threshold;
}

kernel void fast_strengths(IMAGE(src), IMAGE_OF(uchar, dst), long threshold)
{
    EACH_PIXEL(dst);
    int strength = 0;
    if (min(x, y) >= 3 && x < src_width - 3 && y < src_height - 3 && may_be_corner(ROW(src, n, y) + x, src_stride, threshold)) {
        const int center = ROW(src, n, y)[x];
        int circle[16], brightest = center, darkest = center;
#pragma unroll
        for (int k = 0; k < 16; k++)
            circle[k] = ROW(src, n, y + CIRCLE_DY[k])[x + CIRCLE_DY[(k + 4) & 15]];
#pragma unroll
        for (int first = 0; first < 16; first++) {
            int arc_min = 255, arc_max = 0;
#pragma unroll
            for (int k = first; k < first + 9; k++) {
                arc_min = min(arc_min, circle[k & 15]);
                arc_max = max(arc_max, circle[k & 15]);
            }
            brightest = max(brightest, arc_min);
            darkest = min(darkest, arc_max);
        }
        strength = max(brightest - center, center - darkest);
    }
    ROW(dst, n, y)[x] = strength > threshold ? strength : 0;
}

// Keeps strict local maxima. A pixel with a strength is never at the edge, so its neighbours exist.
kernel void fast_peaks(IMAGE(src), IMAGE_OF(uchar, dst))
{
    EACH_PIXEL(dst);
    const int center = ROW(src, n, y)[x];
    int rivals = 0;
    for (int k = 0; center && k < 9; k++)
        rivals += ROW(src, n, y + k / 3 - 1)[x + k % 3 - 1] >= center;
    ROW(dst, n, y)[x] = rivals == 1 ? center : 0;
}
