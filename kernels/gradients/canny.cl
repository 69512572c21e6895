// Canny's edge detector, from the two derivatives. A work-item handles one pixel.
// canny_ridges marks the weak and strong candidates, canny_join unites each weak one with its neighbours, and
// canny_finish keeps those that reach a strong one. In the union-find forest, pixel p is node p + 1, and every strong
// pixel is a child of node 0.
// For a colour image, canny_steepest first picks the derivatives of one channel at each pixel.
// Defines: DERIVATIVE, the type of dx and dy.

#include "common/image.cl"
#include "common/union_find.cl"

enum { WEAK = 1, STRONG = 255 };

#define FOREST IMAGE_OF(uchar, dst), ARRAY(int, parents)
#define OPEN_FOREST \
    const int width = dst_width, height = dst_height, node = y * width + x + 1; \
    parents += parents_offset + n * (dst_height * dst_width + 1)

// Derivatives of size 7 are divided by 16 to fit 16 bits, with ties to even.
static inline int narrow(int value)
{
    return sizeof(DERIVATIVE) == 2 ? value : (value + 7 + (value >> 4 & 1)) >> 4;
}

static inline int magnitude(global const DERIVATIVE *dx, global const DERIVATIVE *dy, int y, int x, int height,
                            int width, bool squared)
{
    if (y < 0 || y >= height || x < 0 || x >= width)
        return 0;
    const int a = narrow(dx[y * width + x]), b = narrow(dy[y * width + x]);
    return squared ? a * a + b * b : (int)(abs(a) + abs(b));
}

kernel void canny_steepest(IMAGE_OF(const uchar, dst), ARRAY(const DERIVATIVE, dx), ARRAY(const DERIVATIVE, dy),
                           long channels, long squared, ARRAY(DERIVATIVE, best_dx), ARRAY(DERIVATIVE, best_dy))
{
    EACH_PIXEL(dst);
    const long pixel = (n * dst_height + y) * dst_width + x;
    dx += dx_offset + pixel * channels;
    dy += dy_offset + pixel * channels;
    int best = 0;
    for (int c = 1; c < channels; c++)
        if (magnitude(dx, dy, 0, c, 1, channels, squared) > magnitude(dx, dy, 0, best, 1, channels, squared))
            best = c;
    best_dx[best_dx_offset + pixel] = dx[best];
    best_dy[best_dy_offset + pixel] = dy[best];
}

kernel void canny_ridges(FOREST, ARRAY(const DERIVATIVE, dx), ARRAY(const DERIVATIVE, dy), long squared, long low,
                         long high, long tangent)
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    dx += dx_offset + n * dst_height * dst_width;
    dy += dy_offset + n * dst_height * dst_width;
    const int a = narrow(dx[node - 1]), b = narrow(dy[node - 1]), abs_dx = abs(a), abs_dy = abs(b);
    const int limit = abs_dx * (int)tangent >> 16;
    const bool is_horizontal = abs_dy <= limit, is_vertical = !is_horizontal && abs_dy - 2 * abs_dx > limit;
    const int step_y = !is_horizontal, step_x = is_horizontal ? 1 : is_vertical ? 0 : (a ^ b) < 0 ? -1 : 1;
    const int center = magnitude(dx, dy, y, x, height, width, squared);
    const int tie = is_horizontal || is_vertical;  // A pixel may equal its neighbour to the right or below.
    const bool is_candidate = center > low &&
                              center > magnitude(dx, dy, y - step_y, x - step_x, height, width, squared) &&
                              center > magnitude(dx, dy, y + step_y, x + step_x, height, width, squared) - tie;
    ROW(dst, n, y)[x] = !is_candidate ? 0 : center > high ? STRONG : WEAK;
    parents[node] = is_candidate && center > high ? 0 : node;
}

kernel void canny_join(FOREST)
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    if (ROW(dst, n, y)[x] != WEAK)
        return;
    for (int row = max(y - 1, 0); row <= min(y + 1, height - 1); row++)
        for (int column = max(x - 1, 0); column <= min(x + 1, width - 1); column++) {
            const int mark = ROW(dst, n, row)[column], other = row * width + column + 1;
            if (mark == STRONG || (mark && other < node))
                unite(parents, node, mark == STRONG ? 0 : other);
        }
}

kernel void canny_finish(FOREST)
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    if (ROW(dst, n, y)[x] == WEAK)
        ROW(dst, n, y)[x] = find_root(parents, node) ? 0 : STRONG;
}
