// The neighbourhoods of local operators.
// The host lists the source row and column, or -1 for the constant, for each position of the image with its border.
// An output's neighbourhood starts at its own position in those lists.

#include "common/image.cl"

#define FRAME \
    IMAGE(src), ARRAY(const int, rows), ARRAY(const int, columns), ARRAY(const PIXEL, border_value)

typedef struct {
    global const PIXEL *image;
    global const int *rows, *columns;
    global const PIXEL *border_value;
    long stride;
    int channels;
} Frame;

// In a kernel that takes FRAME: the neighbourhood that starts at row y and column x.
#define FRAME_AT(n, y, x) \
    {ROW(src, n, 0), rows + rows_offset + (y), columns + columns_offset + (x), border_value + border_value_offset, \
     src_stride, CHANNELS ? CHANNELS : (int)src_channels}

static inline PIXEL tap(const Frame *frame, int down, int across, int c)
{
    const int row = frame->rows[down], column = frame->columns[across];
    return (row | column) < 0 ? frame->border_value[c] : frame->image[row * frame->stride + column * frame->channels + c];
}
