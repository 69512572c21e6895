// Histograms over several channels, with the bins of cpu_variants/statistics/joint_histogram.py.
// A work-item adds one pixel to `counts`, which must start at 0. A mask of width 0 stands for none.

#include "common/exact_math.cl"
#include "common/image.cl"

#define BIN_AXIS(name) float name##_low, float name##_high, float name##_extent, long name##_bins, long name##_stride
#define ADD_AXIS(name, channel) \
    if (CHANNELS > channel && name##_stride) { \
        const float value = pixel[channel]; \
        if (!(value >= name##_low && value < name##_high)) \
            return; \
        const int steps = exact_divide((value - name##_low) * (float)name##_bins, name##_extent); \
        index += min(steps, (int)name##_bins - 1) * (int)name##_stride; \
    }

kernel void joint_count(IMAGE(src), IMAGE_OF(const uchar, mask), BIN_AXIS(a), BIN_AXIS(b), BIN_AXIS(c), BIN_AXIS(d),
                        ARRAY(int, counts), long bins)
{
    EACH_PIXEL(src);
    if (mask_width && !ROW(mask, n, y)[x])
        return;
    global const PIXEL *pixel = ROW(src, n, y) + x * CHANNELS;
    int index = 0;
    ADD_AXIS(a, 0)
    ADD_AXIS(b, 1)
    ADD_AXIS(c, 2)
    ADD_AXIS(d, 3)
    atomic_inc(counts + counts_offset + n * bins + index);
}
