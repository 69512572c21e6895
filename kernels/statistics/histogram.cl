// Histograms and histogram equalisation. `counts` is [image, channel, bin], and `tables` is [image, value].

#include "common/exact_math.cl"
#include "common/image.cl"
#include "statistics/local_counts.cl"

#define LOCAL_BINS 1024

// Axis 2 is the image and the channel. A mask of width 0 stands for none.
kernel void count(IMAGE(src), IMAGE_OF(const uchar, mask), long stride, ARRAY(const int, bin_of), ARRAY(int, counts),
                  long bins)
{
    const int x = get_global_id(0), n = get_global_id(2) / src_channels, c = get_global_id(2) % src_channels;
    OPEN(bin_of);
    counts += counts_offset + get_global_id(2) * bins;
    BEGIN_COUNTING(bins);
    EACH_STRIDED_ROW(src, stride) {
        const int bin = mask_width && !ROW(mask, n, y)[x] ? -1 : bin_of[ROW(src, n, y)[x * src_channels + c]];
        COUNT(bin);
    }
    END_COUNTING;
}

// A work-item computes one entry of one image's table.
kernel void equalize_table(ARRAY(const int, counts), long pixels, ARRAY(uchar, tables))
{
    const int value = get_global_id(0), n = get_global_id(2);
    if (value >= 256 || get_global_id(1))
        return;
    counts += counts_offset + 256 * n;
    int darkest = 0, total = 0;
    while (!counts[darkest])
        darkest++;
    for (int other = darkest + 1; other <= value; other++)
        total += counts[other];
    const int brighter = pixels - counts[darkest];
    const float level = brighter ? convert_float_rte(total) * exact_divide(255.0f, convert_float_rte(brighter)) : value;
    tables[tables_offset + 256 * n + value] = convert_uchar_sat_rte(level);
}

kernel void equalize(IMAGE(src), IMAGE_OF(PIXEL, dst), ARRAY(const uchar, tables))
{
    EACH_PIXEL(dst);
    ROW(dst, n, y)[x] = tables[tables_offset + 256 * n + ROW(src, n, y)[x]];
}
