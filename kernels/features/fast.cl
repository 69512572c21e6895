// FAST's strengths, as cpu_variants/features/fast.py defines them. A work-item makes one pixel.

#include "common/image.cl"

constant int DOWN[16] = {-3, -3, -2, -1, 0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3};

kernel void fast_strengths(IMAGE(src), IMAGE_OF(uchar, dst), long level)
{
    EACH_PIXEL(dst);
    int strength = 0;
    if (min(x, y) >= 3 && x < src_width - 3 && y < src_height - 3) {
        const int own = ROW(src, n, y)[x];
        int circle[16], brightest = own, darkest = own;
#pragma unroll
        for (int k = 0; k < 16; k++)
            circle[k] = ROW(src, n, y + DOWN[k])[x + DOWN[(k + 4) & 15]];
#pragma unroll
        for (int first = 0; first < 16; first++) {
            int least = 255, greatest = 0;
#pragma unroll
            for (int k = first; k < first + 9; k++)
                least = min(least, circle[k & 15]), greatest = max(greatest, circle[k & 15]);
            brightest = max(brightest, least), darkest = min(darkest, greatest);
        }
        strength = max(brightest - own, own - darkest);
    }
    ROW(dst, n, y)[x] = strength > level ? strength : 0;
}

// A pixel that has a strength is not at the edge.
kernel void fast_peaks(IMAGE(src), IMAGE_OF(uchar, dst))
{
    EACH_PIXEL(dst);
    const int own = ROW(src, n, y)[x];
    int rivals = 0;
    for (int k = 0; own && k < 9; k++)
        rivals += ROW(src, n, y + k / 3 - 1)[x + k % 3 - 1] >= own;
    ROW(dst, n, y)[x] = rivals == 1 ? own : 0;
}
