// Region-of-interest pooling, by the steps of cpu_variants/detection/roi.py. A work item computes one element:
// axis 0 runs along the channels and then a row of bins, axis 1 over the rows, and axis 2 over the boxes.
// Defines: ALIGN, for bilinear samples instead of whole pixels; WINDOW_MARGIN.

#include "common/exact_math.cl"
#include "nn/epilogue.cl"

#define TABLE(T, name) global const T *name, long name##_offset
#define AT(name, n, c, y, x) name[PIXEL_OFFSET(name, n, y, x) + (c) * name##_channel_stride]
#define ENTRY(name, index) name[name##_offset + (index)]
#define ROI_ARGUMENTS FEATURE_MAP(const, src), FEATURE_MAP(, out), TABLE(long, images), long batch, long channels, long takes_max
#define LOCATE_BIN \
    const long j = get_global_id(0) / channels, c = get_global_id(0) - j * channels; \
    const long i = get_global_id(1), box = get_global_id(2); \
    if (j >= out_width || i >= out_height) \
        return; \
    const long n = clamp(ENTRY(images, box), 0L, batch - 1)

#if ALIGN
#define SAMPLES(name) TABLE(float, name##_starts), TABLE(float, name##_sizes), TABLE(int, name##_counts), long name##_window
#define FIRST_SAMPLE(name, index) \
    (int)fmin(fmax(-(ENTRY(name##_starts, box) + (float)(index) * ENTRY(name##_sizes, box)) - WINDOW_MARGIN / 2, 0.0f), \
              (float)max(ENTRY(name##_counts, box) - name##_window, 0L))
#define POSITION(name, index, sample) \
    (ENTRY(name##_starts, box) + (float)(index) * ENTRY(name##_sizes, box) \
     + exact_divide(((sample) + 0.5f) * ENTRY(name##_sizes, box), ENTRY(name##_counts, box)))

kernel void roi_align(ROI_ARGUMENTS, SAMPLES(y), SAMPLES(x))
{
    LOCATE_BIN;
    const int rows = ENTRY(y_counts, box), columns = ENTRY(x_counts, box);
    float total = takes_max && rows && columns ? -INFINITY : 0.0f;
    const int first_row = FIRST_SAMPLE(y, i), first_column = FIRST_SAMPLE(x, j);
    for (int p = first_row; p < first_row + min(rows, (int)y_window); p++)
        for (int q = first_column; q < first_column + min(columns, (int)x_window); q++) {
            float y = POSITION(y, i, p), x = POSITION(x, j, q);
            float4 weighted = 0.0f;
            if (y >= -1.0f && y <= src_height && x >= -1.0f && x <= src_width) {
                y = clamp(y, 0.0f, (float)(src_height - 1));
                x = clamp(x, 0.0f, (float)(src_width - 1));
                const long top = min((long)y, src_height - 1), bottom = min(top + 1, src_height - 1);
                const long left = min((long)x, src_width - 1), right = min(left + 1, src_width - 1);
                y -= top;
                x -= left;
                weighted = (float4)(AT(src, n, c, top, left) * ((1.0f - y) * (1.0f - x)), AT(src, n, c, top, right) * ((1.0f - y) * x),
                                 AT(src, n, c, bottom, left) * (y * (1.0f - x)), AT(src, n, c, bottom, right) * (y * x));
            }
            total = takes_max ? fmax(fmax(fmax(weighted.x, weighted.y), fmax(weighted.z, weighted.w)), total)
                              : weighted.x + weighted.y + weighted.z + weighted.w + total;
        }
    AT(out, box, c, i, j) = takes_max ? total : total / fmax((float)rows * columns, 1.0f);
}
#else
#define BINS(name) TABLE(int, name##_starts), TABLE(int, name##_ends), long name##_stride

kernel void roi_pool(ROI_ARGUMENTS, BINS(y), BINS(x))
{
    LOCATE_BIN;
    const long top = max(ENTRY(y_starts, box * out_height + i), 0), left = max(ENTRY(x_starts, box * out_width + j), 0);
    const long bottom = min((long)ENTRY(y_ends, box * out_height + i), src_height);
    const long right = min((long)ENTRY(x_ends, box * out_width + j), src_width);
    const long area = max(bottom - top, 0L) * max(right - left, 0L);
    src_offset += i * y_stride + j * x_stride;
    float total = takes_max && area ? -INFINITY : 0.0f;
    for (long y = top; y < bottom; y++)
        for (long x = left; x < right; x++)
            total = takes_max ? fmax(AT(src, n, c, y, x), total) : total + AT(src, n, c, y, x);
    AT(out, box, c, i, j) = takes_max ? total : total / max(area, 1L);
}
#endif
