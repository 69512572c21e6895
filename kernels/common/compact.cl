// Stream compaction: lists the pixels whose score exceeds `threshold`, in raster order.
// count_rows counts each row, common/prefix_sum.cl turns the counts into starts, and write_rows writes each row's points
// from there on. In both a work-group takes a row. pad_list fills the rest of the list with NaN. Axis 2 is the image.

#include "common/group_reduce.cl"
#include "common/image.cl"

#define POINTS ARRAY(float, points), ARRAY(float, values), ARRAY(int, counts), long capacity
#define OPEN_ROW \
    local int scratch[MAX_GROUP]; \
    const int y = get_global_id(1), n = get_global_id(2); \
    global const PIXEL *row = ROW(scores, n, y); \
    starts += starts_offset + n * scores_height

kernel void count_rows(IMAGE(scores), float threshold, ARRAY(int, starts))
{
    OPEN_ROW;
    int count = 0;
    EACH_IN_TURNS(x, scores_width)
        count += row[x] > threshold;
    count = group_sum_int(scratch, count);
    if (!LANE)
        starts[y] = count;
}

// Coordinates are multiplied by `scale`, and `score_offset` is subtracted from the scores.
kernel void write_rows(IMAGE(scores), float threshold, ARRAY(const int, starts), long scale, float score_offset, POINTS)
{
    OPEN_ROW;
    points += points_offset + 2 * n * capacity;
    values += values_offset + n * capacity;
    int count = 0, total;
    EACH_IN_RUN(x, scores_width)
        count += row[x] > threshold;
    long index = starts[y] + group_prefix_sum(scratch, count, &total);
    if (!count)
        return;
    EACH_IN_RUN(x, scores_width)
        if (row[x] > threshold && index < capacity) {
            points[2 * index] = x * scale;
            points[2 * index + 1] = y * scale;
            values[index++] = row[x] - score_offset;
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
