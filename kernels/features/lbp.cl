// Local binary patterns. A work-item computes one pixel.

#include "common/neighborhood.cl"

enum { PLAIN, MODIFIED, UNIFORM };
enum { NOT_UNIFORM = 9 };

// The column of neighbour k is the row of neighbour k + 2.
constant int NEIGHBOR_ROWS[8] = {0, 0, 0, 1, 2, 2, 2, 1};

kernel void local_binary_pattern(IMAGE_OF(uchar, dst), NEIGHBORHOOD, long method, long radius)
{
    EACH_PIXEL(dst);
    const Neighborhood window = NEIGHBORHOOD_AT(n, y, x);
    int neighbors[8], total = 1, code = 0;
    EACH(k, 8) {
        neighbors[k] = tap(&window, NEIGHBOR_ROWS[k] * radius, NEIGHBOR_ROWS[(k + 2) & 7] * radius, 0);
        total += neighbors[k];
    }
    const int level = method == MODIFIED ? total >> 3 : tap(&window, radius, radius, 0);
    EACH(k, 8)
        code |= (neighbors[k] >= level) << k;
    if (method == UNIFORM)
        code = popcount((code ^ (code << 1 | code >> 7)) & 255) <= 2 ? popcount(code) : NOT_UNIFORM;
    ROW(dst, n, y)[x] = code;
}
