// Follows the borders of a mask from crack to crack, as cpu_variants/regions/contours.py describes.
// link_cracks takes a row in each work-item, trace_borders is serial, and gather_points takes a contour in each.

#include "regions/runs.cl"

enum { EXTERNAL, LIST, TWO_LEVEL, TREE };
enum { START, LENGTH, PARENT, FAMILY, PLACE, RECORD_SIZE };
enum { NEXT, PREVIOUS, CHILD, OUTER };
enum { FRAME = -1, UNVISITED = -2, UP_AND_RIGHT = -2 };

#define BORDERS \
    long mode, long every_pixel, ARRAY(int, links), ARRAY(int, enclosures), ARRAY(int, trail), ARRAY(int, records), \
    long capacity, long max_contours
#define OPEN_BORDERS OPEN(links); OPEN(enclosures); OPEN(trail); OPEN(records)
#define CONTOUR_LISTS \
    ARRAY(int, points), ARRAY(int, offsets), ARRAY(int, hierarchy), ARRAY(int, counts), long is_padded
#define OPEN_LISTS OPEN(points); OPEN(offsets); OPEN(hierarchy); OPEN(counts)

typedef struct {
    int x, y, heading;
    long listed;
} Pen;

static inline int merge_key(global const int *cracks, int crack, int stop)
{
    return crack < stop ? 2 * cracks[crack] + (crack & 1) : INT_MAX;
}

kernel void link_cracks(RUNS, BORDERS)
{
    EACH_INDEX(y, height + 1);
    OPEN_RUNS;
    OPEN_BORDERS;
    const int first = row_starts[max(y - 1, 0)], middle = row_starts[y], stop = row_starts[min(y + 1, (int)height)];
    for (int index = 0, above = first, below = middle, partner = 0; index < stop - first; index++) {
        const bool is_above = merge_key(cracks, above, middle) <= merge_key(cracks, below, stop);
        const int crack = is_above ? above++ : below++;
        if (index & 1) {
            const bool arrives = is_above != (crack & 1);
            links[arrives ? crack : partner] = arrives ? partner : crack;
        }
        partner = crack;
    }
    for (int crack = middle; crack < stop; crack++)
        enclosures[crack] = UNVISITED;
}

static inline void put(global int *trail, long last, long index, int x, int y)
{
    trail += 2 * min(index, last);
    trail[0] = x;
    trail[1] = y;
}

static inline void move(Pen *pen, global int *trail, long last, bool every_pixel, int dx, int dy, int steps)
{
    const int heading = steps ? 3 * dy + dx : pen->heading, added = every_pixel ? steps : heading != pen->heading;
    for (int step = 0; step < added; step++)
        put(trail, last, pen->listed++, pen->x + step * dx, pen->y);
    pen->x += steps * dx;
    pen->y += steps * dy;
    pen->heading = heading;
}

static inline void arrange(global int *records, int contours, global int *offsets, global int *hierarchy)
{
    for (long index = contours - 1; index >= 0; index--) {
        global const int *record = records + RECORD_SIZE * index;
        if (record[PARENT] != FRAME)
            records[RECORD_SIZE * (long)record[PARENT] + FAMILY] += record[FAMILY];
    }
    int first_root = -1;
    for (long index = 0; index < contours; index++) {
        global int *record = records + RECORD_SIZE * index;
        int outer = -1, sibling = first_root, family_stop = contours;
        if (record[PARENT] != FRAME) {
            global const int *parent = records + RECORD_SIZE * (long)record[PARENT];
            outer = parent[PLACE];
            sibling = hierarchy[4L * outer + CHILD];
            family_stop = outer + parent[FAMILY];
        }
        const int place = record[PLACE] = (sibling >= 0 ? sibling : family_stop) - record[FAMILY];
        global int *row = hierarchy + 4L * place;
        row[NEXT] = sibling;
        row[PREVIOUS] = row[CHILD] = -1;
        row[OUTER] = outer;
        offsets[place + 1] = record[LENGTH];
        if (sibling >= 0)
            hierarchy[4L * sibling + PREVIOUS] = place;
        if (outer >= 0)
            hierarchy[4L * outer + CHILD] = place;
        else
            first_root = place;
    }
    offsets[0] = 0;
    for (int place = 0; place < contours; place++)
        offsets[place + 1] += offsets[place];
}

kernel void trace_borders(RUNS, BORDERS, CONTOUR_LISTS)
{
    OPEN_RUNS;
    OPEN_BORDERS;
    OPEN_LISTS;
    const long last = capacity + max_contours;
    long contours = 0, total = 0, trail_length = 0;
    for (int y = 0; y < height; y++)
        for (int first = row_starts[y]; first < row_starts[y + 1]; first++) {
            if (enclosures[first] != UNVISITED)
                continue;
            const int is_hole = first & 1, parent = first > row_starts[y] ? enclosures[first - 1] : FRAME;
            Pen pen;
            pen.x = cracks[first] - is_hole;
            pen.y = y;
            pen.heading = 0;
            pen.listed = trail_length;
            put(trail, last, pen.listed, pen.x, y);
            int crack = first;
            do {
                enclosures[crack] = (crack ^ first) & 1 ? parent : contours;
                const int following = links[crack], forward = 1 - 2 * (crack & 1);
                const int distance = (cracks[following] - (following & 1) - pen.x) * forward;
                const int steps_in = distance < 0, steps_out = ((following ^ crack) & 1) == steps_in;
                const int side = steps_in ? -forward : forward;
                move(&pen, trail, last, every_pixel, side, forward, steps_in);
                move(&pen, trail, last, every_pixel, side, 0, max((int)abs(distance) - steps_in - steps_out, 0));
                move(&pen, trail, last, every_pixel, distance ? side : 0, side, steps_out);
                crack = following;
            } while (crack != first);
            if (mode == EXTERNAL && parent != FRAME)
                continue;
            const long start = trail_length + (is_hole && pen.heading == UP_AND_RIGHT && !every_pixel);
            trail_length = max(pen.listed, trail_length + 1);
            if (contours < max_contours) {
                global int *record = records + RECORD_SIZE * contours;
                record[START] = start;
                record[LENGTH] = trail_length - start;
                record[PARENT] = mode == TREE || (mode == TWO_LEVEL && is_hole) ? parent : FRAME;
                record[FAMILY] = 1;
            }
            contours++;
            total += trail_length - start;
        }
    counts[0] = contours;
    counts[1] = min(total, (long)INT_MAX);
    if (total <= capacity)
        arrange(records, contours, offsets, hierarchy);
}

// A work-item copies one contour's points to their place, or pads one entry of the lists.
kernel void gather_points(BORDERS, CONTOUR_LISTS)
{
    EACH_INDEX(index, capacity);
    OPEN_BORDERS;
    OPEN_LISTS;
    const int contours = counts[0], total = counts[1];
    if (total > capacity)
        return;
    if (index < contours) {
        global const int *record = records + RECORD_SIZE * (long)index;
        for (long k = 0; k < 2L * record[LENGTH]; k++)
            points[2L * offsets[record[PLACE]] + k] = trail[2L * record[START] + k];
    } else if (is_padded && index < max_contours) {
        offsets[index + 1] = total;
        for (int k = 0; k < 4; k++)
            hierarchy[4L * index + k] = -1;
    }
    if (is_padded && index >= total)
        points[2L * index] = points[2L * index + 1] = -1;
}
