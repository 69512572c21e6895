// Distance transforms, as cpu_variants/regions/distance.py describes.
// `steps` holds integer distances. Axis 2 is the image.

#include "common/exact_math.cl"
#include "common/image.cl"

#define FAR (1 << 30)
#define CHAMFER long straight, long diagonal, long knight, float unit
#define EACH_LINE(index, count) \
    const int index = get_global_id(0), n = get_global_id(2); \
    if (index >= (count) || get_global_id(1)) \
        return

// Measures along one row or one column, to the nearest zero in either direction.
static inline void measure_line(global const uchar *mask, long mask_step, global int *line, long step, int count,
                                int cost)
{
    int distance = FAR;
    for (int i = 0; i < count; i++)
        line[i * step] = distance = mask[i * mask_step] ? min(distance + cost, FAR) : 0;
    for (int i = count - 2; i >= 0; i--)
        line[i * step] = distance = min(line[i * step], distance + cost);
}

kernel void row_distances(IMAGE(src), IMAGE_OF(int, steps), long cost)
{
    EACH_LINE(y, src_height);
    measure_line(ROW(src, n, y), 1, ROW(steps, n, y), 1, src_width, cost);
}

kernel void column_distances(IMAGE(src), IMAGE_OF(int, steps))
{
    EACH_LINE(x, src_width);
    measure_line(ROW(src, n, 0) + x, src_stride, ROW(steps, n, 0) + x, steps_stride, src_height, 1);
}

static inline int nearer_side(global const int *row, int x, int distance, int width)
{
    return min(x >= distance ? row[x - distance] : FAR, x + distance < width ? row[x + distance] : FAR);
}

// One work-group goes down an image's rows, and then up.
kernel void chamfer_sweeps(IMAGE_OF(int, steps), CHAMFER)
{
    const int n = get_global_id(2), height = steps_height, width = steps_width;
    for (int turn = 0; turn < 2 * height; turn++) {
        const int done = turn % height, y = turn < height ? done : height - 1 - done;
        const long behind = turn < height ? -steps_stride : steps_stride;
        global int *row = ROW(steps, n, y);
        for (int x = get_local_id(0); done && x < width; x += get_local_size(0)) {
            const int second_last = done > 1 ? nearer_side(row + 2 * behind, x, 1, width) : FAR;
            int best = min(row[x], row[behind + x] + (int)straight);
            best = min(best, nearer_side(row + behind, x, 1, width) + (int)diagonal);
            row[x] = min(best, min(nearer_side(row + behind, x, 2, width), second_last) + (int)knight);
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}

kernel void scale_distances(IMAGE_OF(const int, steps), float unit, IMAGE_OF(float, dst))
{
    EACH_PIXEL(dst);
    const int distance = ROW(steps, n, y)[x];
    ROW(dst, n, y)[x] = distance < FAR ? distance * unit : INFINITY;
}

static inline long lifted(global const int *vertical, long x)
{
    return x * x + (long)vertical[x] * vertical[x];
}

// A work-item takes one row, and keeps the columns of its hull's vertices in `hulls`.
kernel void euclidean_rows(IMAGE_OF(const int, steps), IMAGE_OF(int, hulls), IMAGE_OF(float, dst))
{
    EACH_LINE(y, dst_height);
    global const int *vertical = ROW(steps, n, y);
    global int *hull = ROW(hulls, n, y);
    int count = 0;
    for (int x = 0; x < dst_width; x++) {
        if (vertical[x] >= FAR)
            continue;
        for (; count > 1; count--) {
            const int a = hull[count - 2], b = hull[count - 1];
            const long middle = lifted(vertical, b);
            if ((middle - lifted(vertical, a)) * (x - b) < (lifted(vertical, x) - middle) * (b - a))
                break;
        }
        hull[count++] = x;
    }
    for (long x = 0, k = 0; x < dst_width; x++) {
        while (k + 1 < count &&
               lifted(vertical, hull[k + 1]) - lifted(vertical, hull[k]) <= 2 * x * (hull[k + 1] - hull[k]))
            k++;
        ROW(dst, n, y)[x] = count ? exact_sqrt(lifted(vertical, hull[k]) + x * (x - 2 * hull[k])) : INFINITY;
    }
}
