// canny, from the two derivatives. A work-item has one pixel.
// Weak pixels are joined to their neighbours in a forest, in which pixel p is node p + 1 and every strong one hangs from
// node 0. A parent is always lower than its child, so the trees end up the same in whatever order they are joined.
// Defines: DERIVATIVE, their type.

#include "common/image.cl"
#include "common/union_find.cl"

enum { WEAK = 1, STRONG = 255 };

#define FOREST IMAGE_OF(uchar, dst), ARRAY(int, parents)
#define OPEN_FOREST \
    const int width = dst_width, height = dst_height, node = y * width + x + 1; \
    parents += parents_offset + n * (dst_height * dst_width + 1)

// Those of size 7 are divided by 16, with ties to even.
static inline int narrowed(int value)
{
    return sizeof(DERIVATIVE) == 2 ? value : (value + 7 + (value >> 4 & 1)) >> 4;
}

static inline int magnitude(global const DERIVATIVE *dx, global const DERIVATIVE *dy, int y, int x, int height,
                            int width, bool squared)
{
    if (y < 0 || y >= height || x < 0 || x >= width)
        return 0;
    const int a = narrowed(dx[y * width + x]), b = narrowed(dy[y * width + x]);
    return squared ? a * a + b * b : (int)(abs(a) + abs(b));
}

kernel void canny_ridges(FOREST, ARRAY(const DERIVATIVE, dx), ARRAY(const DERIVATIVE, dy), long squared, long low,
                         long high, long tangent)
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    dx += dx_offset + n * dst_height * dst_width, dy += dy_offset + n * dst_height * dst_width;
    const int a = narrowed(dx[node - 1]), b = narrowed(dy[node - 1]), wide = abs(a), tall = abs(b);
    const int limit = wide * (int)tangent >> 16;
    const bool level = tall <= limit, upright = !level && tall - 2 * wide > limit;
    const int down = !level, right = level ? 1 : upright ? 0 : (a ^ b) < 0 ? -1 : 1;
    const int own = magnitude(dx, dy, y, x, height, width, squared);
    const bool ridge = own > low && own > magnitude(dx, dy, y - down, x - right, height, width, squared) &&
                       own > magnitude(dx, dy, y + down, x + right, height, width, squared) - (level || upright);
    ROW(dst, n, y)[x] = !ridge ? 0 : own > high ? STRONG : WEAK;
    parents[node] = ridge && own > high ? 0 : node;
    if (node == 1)
        parents[0] = 0;
}

kernel void canny_join(FOREST)
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    if (ROW(dst, n, y)[x] != WEAK)
        return;
    for (int row = max(y - 1, 0); row <= min(y + 1, height - 1); row++)
        for (int column = max(x - 1, 0); column <= min(x + 1, width - 1); column++) {
            int a = node, b = row * width + column + 1;
            while (ROW(dst, n, row)[column] && (a = root(parents, a)) != (b = root(parents, b)))
                atomic_cmpxchg(parents + max(a, b), max(a, b), min(a, b));
        }
}

kernel void canny_finish(FOREST)
{
    EACH_PIXEL(dst);
    OPEN_FOREST;
    if (ROW(dst, n, y)[x] == WEAK)
        ROW(dst, n, y)[x] = root(parents, node) ? 0 : STRONG;
}
