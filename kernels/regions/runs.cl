// Run-length encodes a mask, as cpu_variants/regions/runs.py describes.
// count_cracks counts each row, sum_counts turns the counts into starts, and list_cracks writes each row there.

#include "common/image.cl"

#define RUNS ARRAY(int, cracks), ARRAY(int, row_starts), long height, long width
#define OPEN_RUNS OPEN(cracks); OPEN(row_starts)

// Names the work-item's index along axis 0. The others return.
#define EACH_INDEX(index, count) \
    const int index = get_global_id(0); \
    if (index >= (count) || get_global_id(1)) \
        return

kernel void count_cracks(IMAGE(mask), RUNS)
{
    EACH_INDEX(y, height);
    int count = 0;
    for (int x = 0; x < width; x++)
        count += (ROW(mask, 0, y)[x] != 0) != (count & 1);
    row_starts[row_starts_offset + y] = count + (count & 1);
}

// Replaces `length` counts with their exclusive prefix sum, and writes their total after them.
kernel void sum_counts(ARRAY(int, counts), long length)
{
    OPEN(counts);
    int total = 0;
    for (int i = 0; i < length; i++) {
        const int count = counts[i];
        counts[i] = total;
        total += count;
    }
    counts[length] = total;
}

kernel void list_cracks(IMAGE(mask), RUNS)
{
    EACH_INDEX(y, height);
    OPEN_RUNS;
    int count = row_starts[y];
    for (int x = 0; x < width; x++)
        if ((ROW(mask, 0, y)[x] != 0) != (count & 1))
            cracks[count++] = x;
    if (count & 1)
        cracks[count] = width;
}
