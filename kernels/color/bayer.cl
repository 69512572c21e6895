// Demosaics a Bayer image bilinearly. A work-item makes one pixel, and axis 2 is the batch.
// The result starts with the colour that is at (first_x, first_y) in each 2 by 2 block. The outermost rows and columns
// repeat their neighbours.
// Defines: CHANNELS, of the result.

#include "common/image.cl"

kernel void demosaic(IMAGE(src), IMAGE_OF(PIXEL, dst), long first_x, long first_y)
{
    EACH_PIXEL(dst);
    const int row = clamp(y, 1, (int)src_height - 2), column = clamp(x, 1, (int)src_width - 2);
    global const PIXEL *here = ROW(src, n, row) + column, *above = here - src_stride, *below = here + src_stride;
    const int horizontal = here[-1] + here[1], vertical = above[0] + below[0];
    const bool is_green = (row + column + first_x + first_y) & 1, own_first = (row + first_y + 1) & 1;
    // Each row has green, and one other colour that is its own.
    const int own = is_green ? (horizontal + 1) >> 1 : here[0];
    const int other = is_green ? (vertical + 1) >> 1 : (above[-1] + above[1] + below[-1] + below[1] + 2) >> 2;
    global PIXEL *pixel = ROW(dst, n, y) + x * CHANNELS;
    pixel[0] = own_first ? own : other;
    pixel[1] = is_green ? here[0] : (horizontal + vertical + 2) >> 2;
    pixel[2] = own_first ? other : own;
    if (CHANNELS == 4)
        pixel[3] = (PIXEL)-1;
}
