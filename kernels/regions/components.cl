// Labels connected components by union-find over runs, and measures the regions of a label image.
// The steps follow cpu_variants/regions/components.py. Unless a kernel says otherwise, a work-group takes a row,
// or the rows that are numbered together.

#include "common/union_find.cl"
#include "regions/runs.cl"

#define FOREST RUNS, ARRAY(int, parents), ARRAY(int, labels)
#define OPEN_FOREST OPEN_RUNS; OPEN(parents); OPEN(labels)

#define EACH_RUN(run, first_row, stop_row) \
    for (int run = row_starts[first_row] / 2 + LANE; run < row_starts[stop_row] / 2; run += GROUP_X)

// Returns the first of the cracks from `low` up to `high` that lies beyond column x, or else `high`.
static inline int crack_after(global const int *cracks, int low, int high, int x)
{
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (cracks[middle] <= x)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

kernel void plant_runs(FOREST)
{
    const int y = get_global_id(1);
    OPEN_FOREST;
    EACH_RUN(run, y, y + 1) {
        parents[run] = run;
        labels[run] = 0;
    }
}

kernel void join_runs(FOREST, long reach)
{
    const int y = get_global_id(1), above = max(y - 1, 0);
    OPEN_FOREST;
    EACH_RUN(run, y, y + 1) {
        const int start = cracks[2 * run] - reach, stop = cracks[2 * run + 1] + reach;
        int other = crack_after(cracks, row_starts[above], row_starts[y], start) / 2;
        for (; 2 * other < row_starts[y] && cracks[2 * other] < stop; other++)
            unite(parents, run, other);
    }
}

// Points each run straight at its root, and counts the roots in each group of `rows` rows.
kernel void count_roots(FOREST, long rows, ARRAY(int, firsts))
{
    local int scratch[MAX_GROUP];
    const int y = get_global_id(1) * rows;
    OPEN_FOREST;
    int count = 0;
    EACH_RUN(run, y, min(y + rows, height)) {
        const int root = find_root(parents, run);
        atomic_min(parents + run, root);
        count += root == run;
    }
    count = group_sum_int(scratch, count);
    if (!LANE)
        firsts[firsts_offset + get_global_id(1)] = count;
}

// A work-item labels the roots of a group of rows, in the order in which their components appear from left to right.
kernel void number_roots(FOREST, long rows, ARRAY(const int, firsts), ARRAY(int, count))
{
    EACH_INDEX(group, (height + rows - 1) / rows);
    OPEN_FOREST;
    const int y = group * rows, start = row_starts[y], middle = row_starts[y + 1];
    const int stop = row_starts[min(y + rows, height)];
    int label = firsts[firsts_offset + group];
    for (int upper = start, lower = middle; upper < middle || lower < stop;) {
        const bool is_upper = lower == stop || (upper < middle && cracks[upper] <= cracks[lower]);
        const int root = parents[(is_upper ? upper : lower) / 2];
        upper += is_upper ? 2 : 0;
        lower += is_upper ? 0 : 2;
        if (root >= start / 2 && !labels[root])
            labels[root] = ++label;
    }
    if (y + rows >= height)
        count[count_offset] = label;
}

// A work-item finds one pixel's run by bisection.
kernel void paint_labels(FOREST, IMAGE_OF(int, dst))
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    const int crack = crack_after(cracks, row_starts[y], row_starts[y + 1], x);
    ROW(dst, n, y)[x] = crack & 1 ? labels[parents[crack / 2]] : 0;
}

// In clear_regions and finish_regions a work-item takes one label.
// `sums` has the low and the high word of each sum of x, and then of y.
#define REGIONS ARRAY(int, boxes), ARRAY(int, areas), ARRAY(uint, sums), ARRAY(int, count), long capacity
#define OPEN_REGIONS OPEN(boxes); OPEN(areas); OPEN(sums); OPEN(count)

kernel void clear_regions(REGIONS)
{
    EACH_INDEX(label, capacity);
    OPEN_REGIONS;
    for (int k = 0; k < 4; k++) {
        boxes[4L * label + k] = k < 2 ? INT_MAX : 0;
        sums[4L * label + k] = 0;
    }
    areas[label] = 0;
    if (!label)
        count[0] = 0;
}

static inline void add_wide(global uint *words, long amount)
{
    const uint low = amount, before = atomic_add(words, low), high = (uint)(amount >> 32) + (before + low < low);
    if (high)
        atomic_add(words + 1, high);
}

DEFINE_SCAN(group_prefix_max, int, max(a, b))
#define ENDS_RUN(x) ((x) + 1 == labels_width || row[(x) + 1] != row[x])

// Each run of one label is measured by the lane that has its last pixel.
kernel void measure_regions(REGIONS, IMAGE_OF(const int, labels))
{
    local int scratch[MAX_GROUP];
    const int y = get_global_id(1);
    OPEN_REGIONS;
    global const int *row = ROW(labels, 0, y);
    int start = 0, highest = -1, total;
    EACH_IN_RUN(x, labels_width)
        start = ENDS_RUN(x) ? x + 1 : start;
    start = group_prefix_max(scratch, start, &total);
    EACH_IN_RUN(x, labels_width) {
        if (!ENDS_RUN(x))
            continue;
        const int label = row[x], stop = x + 1;
        highest = max(highest, label);
        if (label >= 0 && label < capacity) {
            const long length = stop - start;
            global int *box = boxes + 4L * label;
            atomic_min(box, start);
            atomic_min(box + 1, y);
            atomic_max(box + 2, stop);
            atomic_max(box + 3, y + 1);
            atomic_add(areas + label, (int)length);
            add_wide(sums + 4L * label, (start + stop - 1) * length / 2);
            add_wide(sums + 4L * label + 2, y * length);
        }
        start = stop;
    }
    group_prefix_max(scratch, min(highest, INT_MAX - 1) + 1, &total);
    if (!LANE)
        atomic_max(count, total);
}

// Returns the bits of a quotient as a float64, rounded to nearest, since not every device has that type.
// A quotient of integers below 2**53 is never halfway between two of them.
static inline long quotient_bits(long dividend, long divisor)
{
    if (!dividend)
        return 0;
    long quotient = dividend / divisor, rest = dividend % divisor, exponent = 1023 + 53;
    for (; quotient < 1L << 53; exponent--) {
        const bool bit = 2 * rest >= divisor;
        quotient = 2 * quotient + bit;
        rest = 2 * rest - bit * divisor;
    }
    return ((exponent - 1) << 52) + (quotient + 1) / 2;
}

kernel void finish_regions(REGIONS, ARRAY(long, centroids))
{
    EACH_INDEX(label, capacity);
    OPEN_REGIONS;
    const int area = areas[label];
    for (int axis = 0; axis < 2; axis++) {
        global int *box = boxes + 4L * label + axis;
        global const uint *words = sums + 4L * label + 2 * axis;
        const long sum = (long)words[1] << 32 | words[0];
        box[0] = area ? box[0] : 0;
        box[2] -= box[0];
        centroids[centroids_offset + 2L * label + axis] = area ? quotient_bits(sum, area) : 0x7FF8000000000000L;
    }
}
