// Histograms and histogram equalisation. `counts` is [image, channel, bin], and `tables` is [image, value].

#include "common/exact_math.cl"
#include "common/image.cl"

#define LOCAL_BINS 1024

// Adds to `counts`, which must start at 0. A work-item counts every `stride`th row of one column, and axis 2 is the
// image and the channel. If the bins fit in local memory, a work-group counts there first. A mask of width 0 stands
// for none.
kernel void count(IMAGE(src), IMAGE_OF(const uchar, mask), long stride, ARRAY(const int, bin_of), ARRAY(int, counts),
                  long bins)
{
    local int local_counts[LOCAL_BINS];
    const int x = get_global_id(0), n = get_global_id(2) / src_channels, c = get_global_id(2) % src_channels;
    const int first = get_local_id(1) * get_local_size(0) + get_local_id(0);
    const int group_size = get_local_size(0) * get_local_size(1);
    const int local_bins = bins <= LOCAL_BINS ? bins : 0;
    OPEN(bin_of);
    counts += counts_offset + get_global_id(2) * bins;
    for (int bin = first; bin < local_bins; bin += group_size)
        local_counts[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int y = get_global_id(1); x < src_width && get_global_id(1) < stride && y < src_height; y += stride) {
        const int bin = mask_width && !ROW(mask, n, y)[x] ? -1 : bin_of[ROW(src, n, y)[x * src_channels + c]];
        if (bin >= 0 && local_bins)
            atomic_inc(local_counts + bin);
        else if (bin >= 0)
            atomic_inc(counts + bin);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = first; bin < local_bins; bin += group_size)
        if (local_counts[bin])
            atomic_add(counts + bin, local_counts[bin]);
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
