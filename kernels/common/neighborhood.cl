// The neighbourhoods of local operators.
// The host lists the source row and column, or -1 for the constant, for each position of the image with its border.
// An output's neighbourhood starts at its own position in those lists.

#include "common/image.cl"

#define NEIGHBORHOOD \
    IMAGE(src), ARRAY(const int, rows), ARRAY(const int, columns), ARRAY(const PIXEL, border_value)

typedef struct {
    global const PIXEL *image;
    global const int *rows, *columns;
    global const PIXEL *border_value;
    long stride;
    int channels;
} Neighborhood;

// In a kernel that takes FRAME: the neighbourhood that starts at row y and column x.
#define NEIGHBORHOOD_AT(n, y, x) \
    {ROW(src, n, 0), rows + rows_offset + (y), columns + columns_offset + (x), border_value + border_value_offset, \
     src_stride, CHANNELS ? CHANNELS : (int)src_channels}

static inline PIXEL tap(const Neighborhood *window, int y, int x, int c)
{
    const int row = window->rows[y], column = window->columns[x];
    return (row | column) < 0 ? window->border_value[c] : window->image[row * window->stride + column * window->channels + c];
}
