// Stream compaction: lists the pixels whose score exceeds `threshold`, in raster order.
// count_rows counts each row, place_rows turns an image's counts into their exclusive prefix sum, and write_rows writes
// each row's points from that index on. pad_list fills the rest of the list with NaN. Axis 2 is the image.

#include "common/image.cl"

#define POINTS ARRAY(float, points), ARRAY(float, values), ARRAY(int, counts), long capacity
#define EACH_ROW \
    const int y = get_global_id(0), n = get_global_id(2); \
    if (y >= scores_height || get_global_id(1)) \
        return; \
    starts += starts_offset + n * scores_height

kernel void count_rows(IMAGE(scores), float threshold, ARRAY(int, starts))
{
    EACH_ROW;
    int count = 0;
    for (int x = 0; x < scores_width; x++)
        count += ROW(scores, n, y)[x] > threshold;
    starts[y] = count;
}

kernel void place_rows(IMAGE(scores), ARRAY(int, starts), ARRAY(int, counts))
{
    EACH_ROW;
    if (y)
        return;
    int total = 0;
    for (int row = 0; row < scores_height; row++) {
        const int count = starts[row];
        starts[row] = total;
        total += count;
    }
    counts[counts_offset + n] = total;
}

// Coordinates are multiplied by `scale`, and `score_offset` is subtracted from the scores.
kernel void write_rows(IMAGE(scores), float threshold, ARRAY(const int, starts), long scale, float score_offset, POINTS)
{
    EACH_ROW;
    points += points_offset + 2 * n * capacity;
    values += values_offset + n * capacity;
    for (int x = 0, index = starts[y]; x < scores_width && index < capacity; x++)
        if (ROW(scores, n, y)[x] > threshold) {
            points[2 * index] = x * scale;
            points[2 * index + 1] = y * scale;
            values[index++] = ROW(scores, n, y)[x] - score_offset;
        }
}

kernel void pad_list(POINTS)
{
    const long index = get_global_id(0), n = get_global_id(2);
    if (index >= capacity || get_global_id(1) || index < counts[counts_offset + n])
        return;
    points += points_offset + 2 * (n * capacity + index);
    points[0] = points[1] = values[values_offset + n * capacity + index] = as_float(0x7FC00000);
}
