// Labels connected components by union-find over runs, and measures the regions of a label image.
// The steps follow cpu_variants/regions/components.py. A work-item takes a row, or the rows that are numbered together.

#include "common/union_find.cl"
#include "regions/runs.cl"

#define FOREST RUNS, ARRAY(int, parents), ARRAY(int, labels)
#define OPEN_FOREST OPEN_RUNS; OPEN(parents); OPEN(labels)

kernel void plant_runs(FOREST)
{
    EACH_INDEX(y, height);
    OPEN_FOREST;
    for (int run = row_starts[y] / 2; run < row_starts[y + 1] / 2; run++) {
        parents[run] = run;
        labels[run] = 0;
    }
}

kernel void join_runs(FOREST, long reach)
{
    EACH_INDEX(y, height - 1);
    OPEN_FOREST;
    int above = row_starts[y], below = row_starts[y + 1];
    while (above < row_starts[y + 1] && below < row_starts[y + 2]) {
        const bool touch = cracks[above] < cracks[below + 1] + reach && cracks[below] < cracks[above + 1] + reach;
        int a = above / 2, b = below / 2;
        while (touch && (a = find_root(parents, a)) != (b = find_root(parents, b)))
            atomic_cmpxchg(parents + max(a, b), max(a, b), min(a, b));
        if (cracks[above + 1] < cracks[below + 1])
            above += 2;
        else
            below += 2;
    }
}

// Points each run straight at its root, and counts the roots in each group of `rows` rows.
kernel void count_roots(FOREST, long rows, ARRAY(int, firsts))
{
    EACH_INDEX(group, (height + rows - 1) / rows);
    OPEN_FOREST;
    int count = 0;
    for (int run = row_starts[group * rows] / 2; run < row_starts[min(group * rows + rows, height)] / 2; run++) {
        const int root = find_root(parents, run);
        atomic_min(parents + run, root);
        count += root == run;
    }
    firsts[firsts_offset + group] = count;
}

// Labels the roots of a group, in the order in which their components appear in it from left to right.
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
    int low = row_starts[y], high = row_starts[y + 1];
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (cracks[middle] <= x)
            low = middle + 1;
        else
            high = middle;
    }
    ROW(dst, n, y)[x] = low & 1 ? labels[parents[low / 2]] : 0;
}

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
    const uint low = amount, before = atomic_add(words, low);
    atomic_add(words + 1, (uint)(amount >> 32) + (before + low < low));
}

kernel void measure_regions(REGIONS, IMAGE_OF(const int, labels))
{
    EACH_INDEX(y, labels_height);
    OPEN_REGIONS;
    global const int *row = ROW(labels, 0, y);
    int highest = -1;
    for (int start = 0, stop = 1; stop <= labels_width; stop++) {
        const int label = row[start];
        if (stop < labels_width && row[stop] == label)
            continue;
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
    atomic_max(count, min(highest, INT_MAX - 1) + 1);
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
