// Run-length encodes a mask, as cpu_variants/regions/runs.py describes.
// count_cracks counts each row, common/prefix_sum.cl turns the counts into starts, and list_cracks writes each row there.
// In both a work-group takes a row, along axis 1.

#include "common/group_reduce.cl"
#include "common/image.cl"

#define RUNS ARRAY(int, cracks), ARRAY(int, row_starts), long height, long width
#define OPEN_RUNS OPEN(cracks); OPEN(row_starts)

// Names the work-item's index along axis 0. The others return.
#define EACH_INDEX(index, count) \
    const int index = get_global_id(0); \
    if (index >= (count) || get_global_id(1)) \
        return

#define OPEN_MASK_ROW \
    local int scratch[MAX_GROUP]; \
    const int y = get_global_id(1); \
    global const uchar *row = ROW(mask, 0, y); \
    OPEN_RUNS

// Whether the mask changes between columns x - 1 and x. Outside it, nothing is set.
static inline bool is_crack(global const uchar *row, int x, int width)
{
    return ((x > 0) & (row[max(x - 1, 0)] != 0)) != ((x < width) & (row[min(x, width - 1)] != 0));
}

kernel void count_cracks(IMAGE(mask), RUNS)
{
    OPEN_MASK_ROW;
    int count = 0;
    EACH_IN_TURNS(x, width + 1)
        count += is_crack(row, x, width);
    count = group_sum_int(scratch, count);
    if (!LANE)
        row_starts[y] = count;
}

kernel void list_cracks(IMAGE(mask), RUNS)
{
    OPEN_MASK_ROW;
    int count = 0, total;
    EACH_IN_RUN(x, width + 1)
        count += is_crack(row, x, width);
    cracks += row_starts[y] + group_prefix_sum(scratch, count, &total);
    if (!count)
        return;
    EACH_IN_RUN(x, width + 1)
        if (is_crack(row, x, width))
            *cracks++ = x;
}
