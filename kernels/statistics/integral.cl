// The summed-area table, in two passes.
// In sum_down, a work-item sums one column of elements. In sum_along, it sums one channel of one row, in place.
// Defines: RESULT, the output's type.

#include "common/image.cl"

kernel void sum_down(IMAGE(src), IMAGE_OF(RESULT, dst))
{
    const long i = get_global_id(0), n = get_global_id(2);
    if (i >= dst_width * dst_channels || get_global_id(1))
        return;
    RESULT total = 0;
    for (long y = 0; y < dst_height; y++) {
        if (y && i >= dst_channels)
            total += ROW(src, n, y - 1)[i - dst_channels];
        ROW(dst, n, y)[i] = total;
    }
}

kernel void sum_along(IMAGE_OF(RESULT, dst))
{
    const long y = get_global_id(0), c = get_global_id(1), n = get_global_id(2);
    if (y >= dst_height || c >= dst_channels)
        return;
    RESULT total = 0;
    for (long i = c; i < dst_width * dst_channels; i += dst_channels)
        ROW(dst, n, y)[i] = total += ROW(dst, n, y)[i];
}
