// The Hough transform for lines and for segments, as cpu_variants/features/hough.py describes.
// `points` holds x and y of each edge pixel, in raster order. The accumulator starts as zeros.

#include "common/image.cl"

#define FRACTION_BITS 16
#define MULTIPLIER 4164903690UL
#define POINTS ARRAY(float, points), ARRAY(const int, point_count)
#define ACCUMULATOR \
    ARRAY(int, votes), long angles, long distances, long center, ARRAY(const float, cosines), ARRAY(const float, sines)
#define OPEN_ACCUMULATOR OPEN(votes); OPEN(cosines); OPEN(sines); const int pitch = distances + 2
#define CELL(angle, x, y) \
    (((angle) + 1) * pitch + \
     clamp(convert_int_rte((x) * cosines[angle] + (y) * sines[angle]) + (int)center, 0, pitch - 1))

// A work-item takes one angle, and one of every `slices` points.
kernel void vote(POINTS, ACCUMULATOR, long slices)
{
    const int angle = get_global_id(1);
    if (get_global_id(0) >= slices || angle >= angles)
        return;
    OPEN(points);
    OPEN_ACCUMULATOR;
    for (long i = get_global_id(0); i < point_count[point_count_offset]; i += slices)
        atomic_inc(votes + CELL(angle, points[2 * i], points[2 * i + 1]));
}

// A work-item tests one cell. Peaks are appended in any order.
kernel void find_line_peaks(ACCUMULATOR, long threshold, ARRAY(long, keys), ARRAY(int, total))
{
    if (get_global_id(0) >= distances || get_global_id(1) >= angles)
        return;
    OPEN_ACCUMULATOR;
    const int cell = (get_global_id(1) + 1) * pitch + get_global_id(0) + 1, own = votes[cell];
    if (own > threshold && own > max(votes[cell - 1], votes[cell - pitch]) &&
        own >= max(votes[cell + 1], votes[cell + pitch]))
        keys[keys_offset + atomic_inc(total + total_offset)] = (long)own << 32 | (INT_MAX - cell);
}

// A work-item writes one entry of the list, from the sorted keys.
kernel void list_lines(ACCUMULATOR, ARRAY(const long, keys), ARRAY(float, lines), ARRAY(int, line_votes),
                       ARRAY(const int, total), long capacity, float distance_step, ARRAY(const float, thetas))
{
    const long rank = get_global_id(0);
    if (rank >= capacity || get_global_id(1))
        return;
    lines += lines_offset + 2 * rank;
    line_votes += line_votes_offset + rank;
    if (rank >= total[total_offset]) {
        lines[0] = lines[1] = as_float(0x7FC00000);
        line_votes[0] = 0;
        return;
    }
    const int cell = INT_MAX - (keys[keys_offset + rank] & INT_MAX), pitch = distances + 2;
    lines[0] = (cell % pitch - (int)center) * distance_step;
    lines[1] = thetas[thetas_offset + cell / pitch - 1];
    line_votes[0] = keys[keys_offset + rank] >> 32;
}

kernel void mark_edges(IMAGE(src), ARRAY(uchar, remaining))
{
    EACH_PIXEL(src);
    remaining[remaining_offset + y * src_width + x] = ROW(src, n, y)[x] != 0;
}

static inline int along(int origin, int step, long steps)
{
    return origin + ((steps * step + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS);
}

static inline int reach(global const uchar *remaining, int height, int width, long max_gap, int x, int y, int dx,
                        int dy)
{
    int last = 0;
    for (int steps = 1; steps - 1 - last <= max_gap; steps++) {
        const int column = along(x, dx, steps), row = along(y, dy, steps);
        if (column < 0 || column >= width || row < 0 || row >= height)
            break;
        if (remaining[row * width + column])
            last = steps;
    }
    return last;
}

// One work-group shares out the angles. Its first work-item also picks the points and walks the lines, and lists in
// `taken` the pixels whose votes are to be withdrawn. `segments` starts as -1.
kernel void find_segments(POINTS, ACCUMULATOR, long threshold, long min_length, long max_gap, ARRAY(const int, steps),
                          ARRAY(uchar, remaining), long height, long width, ARRAY(int, segments), ARRAY(int, total),
                          long capacity, ARRAY(int, taken))
{
    local int pixel, most, taken_count;
    OPEN(points);
    OPEN_ACCUMULATOR;
    OPEN(steps);
    OPEN(remaining);
    OPEN(segments);
    OPEN(taken);
    const int item = get_local_id(0), items = get_local_size(0), columns = width;
    long unseen = point_count[point_count_offset], count = 0;
    ulong state = ULONG_MAX;
    for (;;) {
        if (!item) {
            int found = -1;
            for (; unseen && found < 0; unseen--) {
                state = (uint)state * MULTIPLIER + (state >> 32);
                global float *pick = points + 2 * ((uint)state % unseen);
                const int picked = (int)pick[1] * columns + (int)pick[0];
                pick[0] = points[2 * unseen - 2];
                pick[1] = points[2 * unseen - 1];
                found = remaining[picked] ? picked : -1;
            }
            pixel = found;
            most = 0;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (pixel < 0)
            break;
        const int y = pixel / columns, x = pixel - y * columns;
        for (int angle = item; angle < angles; angle += items) {
            const int raised = ++votes[CELL(angle, x, y)];
            if (raised >= threshold)
                atomic_max(&most, raised);
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        if (!item)
            taken_count = 0;
        if (!item && most) {
            int angle = 0;
            while (votes[CELL(angle, x, y)] != most)
                angle++;
            const int dx = steps[2 * angle], dy = steps[2 * angle + 1];
            const int forwards = reach(remaining, height, columns, max_gap, x, y, dx, dy);
            const int backwards = reach(remaining, height, columns, max_gap, x, y, -dx, -dy);
            const bool is_long = forwards + backwards >= min_length;
            for (int k = -backwards; k <= forwards; k++) {
                const int passed = along(y, dy, k) * columns + along(x, dx, k);
                if (is_long && remaining[passed])
                    taken[taken_count++] = passed;
                remaining[passed] = 0;
            }
            if (is_long && count < capacity) {
                segments[4 * count] = along(x, dx, forwards);
                segments[4 * count + 1] = along(y, dy, forwards);
                segments[4 * count + 2] = along(x, dx, -backwards);
                segments[4 * count + 3] = along(y, dy, -backwards);
            }
            count += is_long;
        }
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        for (int angle = item; angle < angles; angle += items)
            for (int k = 0; k < taken_count; k++) {
                const int row = taken[k] / columns;
                votes[CELL(angle, taken[k] - row * columns, row)]--;
            }
    }
    if (!item)
        total[total_offset] = count;
}
