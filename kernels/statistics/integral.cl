// The summed-area table, in two passes.
// In sum_down, a work-item sums one column of elements. In sum_along, a work-group sums one channel of one row, in place.
// Defines: RESULT, the output's type; GROUP_X, for sum_along.

#include "common/image.cl"

#define RUN 32  // rows whose loads are all on their way before the first store
#define SPAN 4  // pixels that a work-item sums by itself

#ifndef GROUP_X
kernel void sum_down(IMAGE(src), IMAGE_OF(RESULT, dst))
{
    const long i = get_global_id(0), n = get_global_id(2);
    if (i >= dst_width * dst_channels || get_global_id(1))
        return;
    RESULT total = 0, run[RUN];
    for (long top = 0; top < dst_height; top += RUN) {
        EACH(k, RUN)
            run[k] = top + k && top + k < dst_height && i >= dst_channels ? ROW(src, n, top + k - 1)[i - dst_channels] : 0;
        EACH(k, RUN)
            if (top + k < dst_height)
                ROW(dst, n, top + k)[i] = total += run[k];
    }
}
#else
kernel void sum_along(IMAGE_OF(RESULT, dst))
{
    local RESULT sums[GROUP_X];
    const int item = get_local_id(0);
    global RESULT *row = ROW(dst, get_global_id(2), get_global_id(1) / dst_channels) + get_global_id(1) % dst_channels;
    RESULT carry = 0, own[SPAN];
    for (long left = 0; left < dst_width; left += SPAN * GROUP_X) {
        const long x = left + SPAN * item;
        RESULT total = 0;
        EACH(k, SPAN)
            own[k] = total += x + k < dst_width ? row[(x + k) * dst_channels] : 0;
        sums[item] = total;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int distance = 1; distance < GROUP_X; distance *= 2) {
            const RESULT earlier = item >= distance ? sums[item - distance] : 0;
            barrier(CLK_LOCAL_MEM_FENCE);
            sums[item] += earlier;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        const RESULT before = carry + (sums[item] - total);
        carry += sums[GROUP_X - 1];
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(k, SPAN)
            if (x + k < dst_width)
                row[(x + k) * dst_channels] = before + own[k];
    }
}
#endif
