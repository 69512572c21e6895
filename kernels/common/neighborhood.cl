// The window of source pixels that a stencil operator reads.
// For each row and column of the padded image, the host lists the source's row or column, or -1 for the constant.
// An output's window starts at the output's own position in those lists.

#include "common/image.cl"

#define NEIGHBORHOOD \
    IMAGE(src), ARRAY(const int, rows), ARRAY(const int, columns), ARRAY(const PIXEL, border_value)

typedef struct {
    global const PIXEL *image;
    global const int *rows, *columns;
    global const PIXEL *border_value;
    Offset stride;
    int channels;
} Neighborhood;

// Initialises the window whose top left is at padded row y and column x. The kernel must take NEIGHBORHOOD.
#define NEIGHBORHOOD_AT(n, y, x) \
    {ROW(src, n, 0), rows + rows_offset + (y), columns + columns_offset + (x), border_value + border_value_offset, \
     src_stride, CHANNELS ? CHANNELS : (int)src_channels}

// Whether so many rows and columns of the window all lie in the image. The lists rise by at most 1 at each step.
static inline bool is_interior(const Neighborhood *window, int tall, int wide)
{
    return ((window->rows[0] | window->columns[0]) >= 0) & (window->rows[tall - 1] - window->rows[0] == tall - 1) &
           (window->columns[wide - 1] - window->columns[0] == wide - 1);
}

// Returns channel c of the pixel at row y and column x of the window.
static inline PIXEL tap(const Neighborhood *window, int y, int x, int c)
{
    const int row = window->rows[y], column = window->columns[x];
    return (row | column) < 0 ? window->border_value[c]
                              : window->image[row * window->stride + column * window->channels + c];
}
