// Demosaics a Bayer image bilinearly. A work-item makes SPAN by 2 pixels, and axis 2 is the batch.
// The result starts with the colour that is at (first_x, first_y) in each 2 by 2 block. The outermost rows and columns
// repeat their neighbours.
// Defines: CHANNELS, of the result; SPAN; ALIGNED, if the result's spans can move as vectors.

#include "common/image.cl"

// `phase_x` and `phase_y` are even in the columns and the rows that have the first colour.
static inline void interpolate(global const PIXEL *here, Offset stride, int phase_x, int phase_y, PIXEL *pixel)
{
    global const PIXEL *above = here - stride, *below = here + stride;
    const int horizontal = here[-1] + here[1], vertical = above[0] + below[0];
    const int diagonal = above[-1] + above[1] + below[-1] + below[1];
    const bool is_green = (phase_x ^ phase_y) & 1, own_first = ~phase_y & 1;
    // Each row has green, and one other colour that is its own.
    const int own = is_green ? (horizontal + 1) >> 1 : here[0];
    const int other = is_green ? (vertical + 1) >> 1 : (diagonal + 2) >> 2;
    pixel[0] = own_first ? own : other;
    pixel[1] = is_green ? here[0] : (horizontal + vertical + 2) >> 2;
    pixel[2] = own_first ? other : own;
    if (CHANNELS == 4)
        pixel[3] = (PIXEL)-1;
}

kernel void demosaic(IMAGE(src), IMAGE_OF(PIXEL, dst), long first_x, long first_y)
{
    const int left = SPAN * get_global_id(0), top = 2 * get_global_id(1), n = get_global_id(2);
    const int width = src_width, height = src_height;
    PIXEL pixels[2][SPAN * CHANNELS];
    if (left && top && left + SPAN < width && top + 2 < height) {
        global const PIXEL *first = ROW(src, n, top) + left;
        EACH(y, 2)
            EACH(x, SPAN)
                interpolate(first + y * (Offset)src_stride + x, src_stride, x + first_x, y + first_y, pixels[y] + x * CHANNELS);
        EACH(y, 2) {
            STORE(PIXEL, ROW(dst, n, top + y) + left * CHANNELS, pixels[y], SPAN * CHANNELS, ALIGNED)
        }
        return;
    }
    for (int y = top; y < min(top + 2, height); y++)
        for (int x = left; x < min(left + SPAN, width); x++) {
            const int row = clamp(y, 1, height - 2), column = clamp(x, 1, width - 2);
            interpolate(ROW(src, n, row) + column, src_stride, column + first_x, row + first_y, pixels[0]);
            EACH(c, CHANNELS)
                ROW(dst, n, y)[x * CHANNELS + c] = pixels[0][c];
        }
}
