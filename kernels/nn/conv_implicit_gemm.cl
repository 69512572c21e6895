// Convolution as a matrix product whose left factor is never made.
// Rows are pixels, and columns output channels. k runs over the taps' rows, their columns, and then the channels.
// The weights are dense, as [group][k][output]. Axis 2 is the group of channels, and within that the part of k: where
// there are few tiles, several groups each sum a part into `partial`, as [part][pixel][channel], for nn/split_k_reduce.cl.
// Defines: A_WIDE, if the source's channels can move in fours; POINTWISE, if there is one tap and it is never outside.

#include "linalg/microkernel.cl"
#include "nn/epilogue.cl"

// Along one axis, tap t of output i reads `i * stride + first + t * dilation`.
#define AXIS(name) long name##_stride, long name##_first, long name##_dilation

typedef struct {
    Offset image;  // where it starts, or if POINTWISE where the pixel does
    int row, column;  // of the first tap
    bool exists;
} Origin;

#if POINTWISE
#define TAP(origin, k, count, wide) \
    load_four(src + (origin.image + (k) * (wide ? 1 : (Offset)src_channel_stride)), src_channel_stride, origin.exists ? count : 0, wide)
#else
#define TAP(origin, k, count, wide) \
    tap_at(src, origin, origin.row + (int)QUOTIENT(QUOTIENT(k, channels), across) * (int)y_dilation, \
           origin.column + (int)REMAINDER(QUOTIENT(k, channels), across) * (int)x_dilation, \
           REMAINDER(k, channels) * (wide ? 1 : (Offset)src_channel_stride), src_height, src_width, src_stride, src_step, count, wide)

static inline float4 tap_at(global const float *src, Origin origin, int row, int column, Offset channel, uint height,
                            uint width, Offset stride, Offset step, int count, bool wide)
{
    const bool is_inside = origin.exists & ((uint)row < height) & ((uint)column < width) & (count > 0);
    return is_inside ? load_four(src + (origin.image + row * stride + column * step + channel), 0, 1, wide) : (float4)0.0f;
}
#endif

#define STEP(p, start) ((start) + piece_at(p, ROWS, true).k)
// A vector that is built straight from other vectors' lanes crashes Oclgrind's check for uninitialised values.
static inline float first_of(float4 four) { return four.x; }
#define ONE_TAP(p, k) first_of(TAP(origins[p], k, min(last - (k), 1), false))
#if A_WIDE || POINTWISE
#define FETCH_A(p, k) TAP(origins[p], STEP(p, k), last - STEP(p, k), A_WIDE)
#else
#define FETCH_A(p, k) \
    (float4)(ONE_TAP(p, STEP(p, k)), ONE_TAP(p, STEP(p, k) + 1), ONE_TAP(p, STEP(p, k) + 2), ONE_TAP(p, STEP(p, k) + 3))
#endif

kernel TILED void convolution(MAPS(const, src), MAPS(const, residual), MAPS(, out), global const float *weights,
                              long weights_offset, AXIS(y), AXIS(x), DIVISOR(across), DIVISOR(channels), DIVISOR(width),
                              DIVISOR(height), long pixels, long outputs, long depth, DIVISOR(parts), long part_depth,
                              global float *partial, long partial_offset, long partial_stride, ENDING)
{
    const Offset top = TILE_TOP, left = TILE_LEFT, group = QUOTIENT(get_global_id(2), parts);
    const int part = get_global_id(2) - group * parts, columns = outputs - left;
    const int first = part * (int)part_depth, last = min(first + (int)part_depth, (int)depth);
    weights += weights_offset + group * depth * outputs + left;

    Origin origins[PIECES(ROWS)];
    EACH(p, PIECES(ROWS)) {
        const Piece piece = piece_at(p, ROWS, true);
        const Offset pixel = min(top + piece.i, (Offset)pixels - 1);
        LOCATE(pixel);
        origins[p].row = (int)y * (int)y_stride + (int)y_first, origins[p].column = (int)x * (int)x_stride + (int)x_first;
        origins[p].image = PIXEL_OF(src, n, POINTWISE * origins[p].row, POINTWISE * origins[p].column)
                         + group * (Offset)channels * (Offset)src_channel_stride;
        origins[p].exists = piece.exists;
    }
    MULTIPLY(FETCH_A, first, last, weights, 1, outputs, columns)

#define EACH_SUM(i, j) \
    EACH(i, ITEM_ROWS) \
        EACH(j, ITEM_COLUMNS / 4) \
            if (top + SUM_ROW(i) < (Offset)pixels && SUM_COLUMN(j) < columns)
    const Offset c = group * (Offset)outputs + left;
    if (parts > 1) {
        partial += partial_offset + (part * pixels + top) * partial_stride + c;
        EACH_SUM(i, j)
            store_four(partial + (SUM_ROW(i) * (Offset)partial_stride + SUM_COLUMN(j)), sums[i][j], columns - SUM_COLUMN(j), OUT_WIDE);
        return;
    }
    // Sums that are not there are read as the last pixel's, so that no branch keeps the loads apart.
    EACH(i, ITEM_ROWS) {
        LOCATE(min(top + SUM_ROW(i), (Offset)pixels - 1));
        EACH(j, ITEM_COLUMNS / 4)
            sums[i][j] = LINEAR(sums[i][j], n, c + SUM_COLUMN(j), y, x, columns - SUM_COLUMN(j));
    }
    EACH_SUM(i, j) {
        LOCATE(top + SUM_ROW(i));
        FINISH(sums[i][j], n, c + SUM_COLUMN(j), y, x, columns - SUM_COLUMN(j));
    }
}
