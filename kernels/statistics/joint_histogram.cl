// Histograms over several channels, with the bins of cpu_variants/statistics/joint_histogram.py.
// Axis 2 is the image. A mask of width 0 stands for none.

#include "common/exact_math.cl"
#include "common/image.cl"
#include "statistics/local_counts.cl"

#define LOCAL_BINS 2048

#define BIN_AXIS(name) float name##_low, float name##_high, float name##_extent, long name##_bins, long name##_stride
#define ADD_AXIS(name, channel) \
    if (CHANNELS > channel && name##_stride) { \
        const float value = pixel[channel]; \
        if (!(value >= name##_low && value < name##_high)) \
            continue; \
        const int steps = exact_divide((value - name##_low) * (float)name##_bins, name##_extent); \
        index += min(steps, (int)name##_bins - 1) * (int)name##_stride; \
    }

kernel void joint_count(IMAGE(src), IMAGE_OF(const uchar, mask), BIN_AXIS(a), BIN_AXIS(b), BIN_AXIS(c), BIN_AXIS(d),
                        long stride, ARRAY(int, counts), long bins)
{
    const int x = get_global_id(0), n = get_global_id(2);
    counts += counts_offset + n * bins;
    BEGIN_COUNTING(bins);
    EACH_STRIDED_ROW(src, stride) {
        if (mask_width && !ROW(mask, n, y)[x])
            continue;
        global const PIXEL *pixel = ROW(src, n, y) + x * CHANNELS;
        int index = 0;
        ADD_AXIS(a, 0)
        ADD_AXIS(b, 1)
        ADD_AXIS(c, 2)
        ADD_AXIS(d, 3)
        COUNT(index);
    }
    END_COUNTING;
}
