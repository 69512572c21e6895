// The summed-area table, in three passes. In sum_bands and sum_down, a work-item takes one column of elements in one band of
// rows, along axis 1. The first totals it, and the second sums it from the total of the bands above.
// In sum_along, a work-group sums one channel of one row, in place.
// Defines: RESULT, the output's type.

#include "common/group_reduce.cl"
#include "common/image.cl"

#define RUN 16  // rows whose loads are all on their way before the first store

#define BANDS IMAGE(src), IMAGE_OF(RESULT, dst), long band_height, IMAGE_OF(RESULT, bands)
#define OPEN_BAND \
    const int i = get_global_id(0), band = get_global_id(1), n = get_global_id(2); \
    if (i >= dst_width * dst_channels || band >= bands_height) \
        return; \
    const int top = band * band_height, stop = min(top + band_height, dst_height); \
    RESULT total = 0
// The table's first row and column are zeros.
#define ELEMENT(y) ((y) && (y) < stop && i >= dst_channels ? ROW(src, n, (y) - 1)[i - dst_channels] : 0)

kernel void sum_bands(BANDS)
{
    OPEN_BAND;
    for (int y = top; y < stop; y += RUN)
        EACH(k, RUN)
            total += ELEMENT(y + k);
    ROW(bands, n, band)[i] = total;
}

kernel void sum_down(BANDS)
{
    OPEN_BAND;
    for (int above = 0; above < band; above++)
        total += ROW(bands, n, above)[i];
    for (int y = top; y < stop; y += RUN) {
        RESULT run[RUN];
        EACH(k, RUN)
            run[k] = ELEMENT(y + k);
        EACH(k, RUN)
            if (y + k < stop)
                ROW(dst, n, y + k)[i] = total += run[k];
    }
}

DEFINE_SCAN(sum_of_earlier_lanes, RESULT, a + b)

kernel void sum_along(IMAGE_OF(RESULT, dst))
{
    local RESULT scratch[MAX_GROUP];
    global RESULT *row = ROW(dst, get_global_id(2), get_global_id(1) / dst_channels) + get_global_id(1) % dst_channels;
    SUM_IN_PLACE(RESULT, sum_of_earlier_lanes, scratch, row, dst_width, dst_channels);
}
