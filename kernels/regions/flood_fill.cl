// Floods an image from a seed. Except in flood_fronts, a work-item takes one pixel.
//
// If the flood flows both ways wherever it flows, its region is a connected component. link_pixels then notes the earlier
// neighbours that each pixel is linked to, plant_pixels and join_pixels build a union-find forest of them, and
// paint_component keeps the pixels whose root is 0. Pixel p is node p + 1, and the seed is united with node 0.
//
// Otherwise one work-group floods breadth first, in flood_fronts. `states` has a word for each pixel, which an atomic claims.

#include "common/image.cl"
#include "common/union_find.cl"

#define FLOOD \
    IMAGE(src), IMAGE_OF(const uchar, mask), long seed_x, long seed_y, long connectivity, long is_fixed, \
    ARRAY(const PIXEL, below), ARRAY(const PIXEL, above), long has_mask
#define IS_OPEN(y, x) !(has_mask && ROW(mask, 0, y)[x])
#define FLOWS(y, x, to_y, to_x) \
    flows(ROW(src, 0, y) + (x) * CHANNELS, ROW(src, 0, to_y) + (to_x) * CHANNELS, below + below_offset, above + above_offset)

static inline bool flows(global const PIXEL *from, global const PIXEL *to, global const PIXEL *below, global const PIXEL *above)
{
    bool is_within = true;
    EACH(c, CHANNELS)
        is_within &= (from[c] - to[c] <= below[c]) & (to[c] - from[c] <= above[c]);
    return is_within;
}

#if IS_UNDIRECTED
enum { LEFT = 1, UP = 2, UP_LEFT = 4, UP_RIGHT = 8, SEED = 16 };
#define SEGMENT 32  // pixels of a row, within which each starts as a child of the first in its run

#define IS_SEED(y, x) ((y) == seed_y && (x) == seed_x)
#define MAY_JOIN(y, x) (IS_OPEN(y, x) && (!is_fixed || IS_SEED(y, x) || FLOWS(seed_y, seed_x, y, x)))
#define LINK(bit, to_y, to_x) (MAY_JOIN(to_y, to_x) && (is_fixed || FLOWS(y, x, to_y, to_x)) ? bit : 0)

kernel void link_pixels(FLOOD, IMAGE_OF(uchar, links))
{
    EACH_PIXEL(links);
    int bits = 0;
    if (MAY_JOIN(y, x)) {
        bits = (IS_SEED(y, x) ? SEED : 0) | (x ? LINK(LEFT, y, x - 1) : 0) | (y ? LINK(UP, y - 1, x) : 0);
        if (connectivity == 8 && y)
            bits |= (x ? LINK(UP_LEFT, y - 1, x - 1) : 0) | (x + 1 < links_width ? LINK(UP_RIGHT, y - 1, x + 1) : 0);
    }
    ROW(links, 0, y)[x] = bits;
}

#define FOREST IMAGE_OF(uchar, links), ARRAY(int, parents)
#define OPEN_FOREST \
    EACH_PIXEL(links); \
    OPEN(parents); \
    const int width = links_width, node = y * width + x + 1; \
    global uchar *here = ROW(links, 0, y) + x

kernel void plant_pixels(FOREST)
{
    OPEN_FOREST;
    int steps = 0;
    while (steps < x % SEGMENT && (here[-steps] & LEFT))
        steps++;
    parents[node] = node - steps;
}

// A link that only closes a ring of other links is skipped.
kernel void join_pixels(FOREST)
{
    OPEN_FOREST;
    const int bits = *here;
    const bool left_then_up = (bits & LEFT) && (here[-1] & UP), up_then_left = (bits & UP) && (here[-links_stride] & LEFT);
    const bool is_square = left_then_up && up_then_left, starts_segment = x % SEGMENT == 0;
    if ((bits & LEFT) && starts_segment && !is_square)
        unite(parents, node, node - 1);
    if ((bits & UP) && (starts_segment || !is_square))
        unite(parents, node, node - width);
    if ((bits & UP_LEFT) && !left_then_up && !up_then_left)
        unite(parents, node, node - width - 1);
    if ((bits & UP_RIGHT) && !((bits & UP) && (here[1 - links_stride] & LEFT)))
        unite(parents, node, node - width + 1);
    if (bits & SEED)
        unite(parents, node, 0);
}

// The result takes the place of the links.
kernel void paint_component(FOREST)
{
    OPEN_FOREST;
    *here = find_root(parents, parent_of(parents, node)) ? 0 : 255;
}
#else
enum { OPEN_PIXEL, MASKED, REACHED };

kernel void open_pixels(FLOOD, ARRAY(int, states))
{
    EACH_PIXEL(src);
    states[states_offset + y * src_width + x] = IS_OPEN(y, x) ? OPEN_PIXEL : MASKED;
}

kernel void flood_fronts(FLOOD, ARRAY(int, states), ARRAY(int, queue))
{
    local int queued;
    OPEN(states);
    OPEN(queue);
    const int width = src_width;
    if (!get_local_id(0)) {
        queue[0] = seed_y * width + seed_x;
        queued = atomic_cmpxchg(states + queue[0], OPEN_PIXEL, REACHED) == OPEN_PIXEL;
    }
    for (int head = 0, tail;; head = tail) {
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        tail = queued;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (head == tail)
            break;
        for (int i = head + get_local_id(0); i < tail; i += get_local_size(0)) {
            const int y = queue[i] / width, x = queue[i] - y * width;
            for (int row = max(y - 1, 0); row <= min(y + 1, (int)src_height - 1); row++)
                for (int column = max(x - 1, 0); column <= min(x + 1, width - 1); column++)
                    if ((connectivity == 8 || row == y || column == x) && FLOWS(y, x, row, column) &&
                        atomic_cmpxchg(states + row * width + column, OPEN_PIXEL, REACHED) == OPEN_PIXEL)
                        queue[atomic_inc(&queued)] = row * width + column;
        }
    }
}

kernel void paint_flood(ARRAY(const int, states), IMAGE_OF(uchar, dst))
{
    EACH_PIXEL(dst);
    ROW(dst, n, y)[x] = states[states_offset + y * dst_width + x] == REACHED ? 255 : 0;
}
#endif
