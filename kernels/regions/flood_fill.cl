// Floods an image breadth first. `states` has a word for each pixel, which an atomic claims.
// open_pixels and paint_flood take a pixel in each work-item. flood is one work-group, with a barrier between fronts.

#include "common/image.cl"

enum { OPEN_PIXEL, MASKED, REACHED };

kernel void open_pixels(IMAGE_OF(const uchar, mask), long has_mask, ARRAY(int, states))
{
    EACH_PIXEL(mask);
    states[states_offset + y * mask_width + x] = has_mask && ROW(mask, n, y)[x] ? MASKED : OPEN_PIXEL;
}

kernel void flood(IMAGE(src), long seed_x, long seed_y, long connectivity, long is_fixed, ARRAY(const PIXEL, below),
                  ARRAY(const PIXEL, above), long has_mask, ARRAY(int, states), ARRAY(int, queue))
{
    local int queued;
    OPEN(below);
    OPEN(above);
    OPEN(states);
    OPEN(queue);
    const int width = src_width, channels = src_channels;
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
            global const PIXEL *old = ROW(src, 0, is_fixed ? seed_y : y) + (is_fixed ? seed_x : x) * channels;
            for (int row = max(y - 1, 0); row <= min(y + 1, (int)src_height - 1); row++)
                for (int column = max(x - 1, 0); column <= min(x + 1, width - 1); column++) {
                    global const PIXEL *next = ROW(src, 0, row) + column * channels;
                    bool flows = connectivity == 8 || row == y || column == x;
                    for (int c = 0; c < channels; c++)
                        flows &= old[c] - next[c] <= below[c] && next[c] - old[c] <= above[c];
                    if (flows && atomic_cmpxchg(states + row * width + column, OPEN_PIXEL, REACHED) == OPEN_PIXEL)
                        queue[atomic_inc(&queued)] = row * width + column;
                }
        }
    }
}

kernel void paint_flood(ARRAY(const int, states), IMAGE_OF(uchar, dst))
{
    EACH_PIXEL(dst);
    ROW(dst, n, y)[x] = states[states_offset + y * dst_width + x] == REACHED ? 255 : 0;
}
