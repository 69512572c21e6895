// Distance transforms, with the results of cpu_variants/regions/distance.py. `steps` holds integer distances, and axis 2
// is the image.
//
// A shortest chamfer path may take its steps in any order. So sweeping along all the lines of each step's direction in
// turn gives the distance. The Euclidean distance sweeps the columns, and then finds each pixel's nearest column.

#include "common/exact_math.cl"
#include "common/group_reduce.cl"
#include "common/image.cl"

#define FAR (1 << 30)
#define RUN 32  // pixels of a line whose loads are all on their way before the first store
#define BUNDLE 32  // neighbouring lines that keep in step, so that their loads coalesce

kernel void seed_distances(IMAGE(src), IMAGE_OF(int, steps))
{
    EACH_PIXEL(src);
    ROW(steps, n, y)[x] = ROW(src, n, y)[x] ? FAR : 0;
}

// A work-item sweeps one line, forwards and then backwards. Each step goes `pace` along the image's length, and `slope`
// across its breadth. Axis 1 is where along the length the line starts.
kernel void sweep_lines(ARRAY(int, steps), long batch_stride, long length, long length_stride, long breadth,
                        long breadth_stride, long pace, long slope, long cost)
{
    const int count = (length - get_global_id(1) + pace - 1) / pace, drift = abs(slope);
    const int bundle = get_global_id(0) / BUNDLE * BUNDLE - drift * (count - 1), start = bundle + get_global_id(0) % BUNDLE;
    // These are the steps in which any line of the bundle is inside the image.
    const int first = drift ? max((1 - BUNDLE - bundle) / drift, 0) : 0;
    const int stop = drift ? min(((int)breadth - 1 - bundle) / drift + 1, count) : count;
    steps += steps_offset + get_global_id(2) * batch_stride + get_global_id(1) * length_stride;
    if (slope < 0) {
        steps += (breadth - 1) * breadth_stride;
        breadth_stride = -breadth_stride;
    }
    const Offset origin = start * breadth_stride, stride = pace * length_stride + drift * breadth_stride;
#define STEP(k) (is_backwards ? stop - 1 - done - (k) : first + done + (k))
#define IS_INSIDE(k) ((done + (k) < stop - first) & ((uint)(start + STEP(k) * drift) < (uint)breadth))
    EACH(is_backwards, 2) {
        int distance = FAR, run[RUN];
        for (int done = 0; done < stop - first; done += RUN) {
            EACH(k, RUN)
                run[k] = IS_INSIDE(k) ? steps[origin + STEP(k) * stride] : FAR;
            EACH(k, RUN) {
                distance = min(run[k], distance + (int)cost);
                if (IS_INSIDE(k))
                    steps[origin + STEP(k) * stride] = distance;
            }
        }
    }
}

kernel void scale_distances(IMAGE_OF(const int, steps), float unit, IMAGE_OF(float, dst))
{
    EACH_PIXEL(dst);
    const int distance = ROW(steps, n, y)[x];
    ROW(dst, n, y)[x] = distance < FAR ? distance * unit : INFINITY;
}

// A work-group takes one row, along axis 1. A pixel's nearest column never lies left of an earlier pixel's, so the row is
// bisected: each round does the pixels midway between those that are known, and searches only between their columns.
kernel void euclidean_rows(IMAGE_OF(const int, steps), IMAGE_OF(int, columns), IMAGE_OF(float, dst))
{
    const int y = get_global_id(1), n = get_global_id(2), width = dst_width;
    global const int *vertical = ROW(steps, n, y);
    global int *nearest = ROW(columns, n, y);
    for (int gap = 1 << (31 - clz(width)); gap; gap /= 2) {
        for (long position = gap - 1 + 2L * gap * LANE; position < width; position += 2L * gap * GROUP_X) {
            const int x = position, reach = vertical[x];
            const int low = max(x >= gap ? nearest[x - gap] : 0, x - reach);
            const int high = min(x + gap < width ? nearest[x + gap] : width - 1, x + reach);
            long least = LONG_MAX;
            int best = low;
            for (int column = low; column <= high; column++) {
                const long squared = (long)(x - column) * (x - column) + (long)vertical[column] * vertical[column];
                best = squared < least ? column : best;
                least = min(least, squared);
            }
            nearest[x] = best;
            ROW(dst, n, y)[x] = least < (long)FAR * FAR ? exact_sqrt(least) : INFINITY;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}
