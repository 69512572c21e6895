// Convolution as an implicit GEMM: a matrix product whose A is never stored. Rows are pixels, and columns are output
// channels. k runs over the taps' rows, their columns, and then the channels. The weights are dense, as [group][k][output].
//
// Axis 2 is the group of channels, and within that the split of k. When there are few tiles, several work-groups each sum
// a split into `partial`, as [split][pixel][channel], for nn/split_k_reduce.cl.
//
// Defines: A_WIDE, if the source's channels can move as aligned float4s; POINTWISE, if there is one tap and it is never
// outside the source.

#include "linalg/microkernel.cl"
#include "nn/epilogue.cl"

// Along one axis, tap t of output i reads `i * stride + first + t * dilation`.
#define TAKE_AXIS(name) TAKE(name##_stride) TAKE(name##_first) TAKE(name##_dilation)

typedef struct {
    Offset image;  // the offset of the image, or if POINTWISE of the pixel
    int row, column;  // of the first tap
    bool exists;
} Origin;

#if POINTWISE
#define TAP(origin, k, count, aligned) \
    load_vec4(src + (origin.image + (k) * (aligned ? 1 : (Offset)src_channel_stride)), src_channel_stride, origin.exists ? count : 0, aligned)
#else
#define TAP(origin, k, count, aligned) \
    tap_at(src, origin, origin.row + (int)QUOTIENT(QUOTIENT(k, channels), taps_x) * (int)y_dilation, \
           origin.column + (int)REMAINDER(QUOTIENT(k, channels), taps_x) * (int)x_dilation, \
           REMAINDER(k, channels) * (aligned ? 1 : (Offset)src_channel_stride), src_height, src_width, src_y_stride, src_x_stride, count, aligned)

static inline float4 tap_at(global const float *src, Origin origin, int row, int column, Offset channel, uint height,
                            uint width, Offset y_stride, Offset x_stride, int count, bool aligned)
{
    const bool is_inside = origin.exists & ((uint)row < height) & ((uint)column < width) & (count > 0);
    return is_inside ? load_vec4(src + (origin.image + row * y_stride + column * x_stride + channel), 0, 1, aligned) : (float4)0.0f;
}
#endif

#define STEP(p, start) ((start) + piece_at(p, ROWS, true).k)
// A vector that is built straight from other vectors' lanes crashes Oclgrind's check for uninitialised values.
static inline float first_lane(float4 v) { return v.x; }
#define ONE_TAP(p, k) first_lane(TAP(origins[p], k, min(last - (k), 1), false))
#if A_WIDE || POINTWISE
#define FETCH_A(p, k) TAP(origins[p], STEP(p, k), last - STEP(p, k), A_WIDE)
#else
#define FETCH_A(p, k) \
    (float4)(ONE_TAP(p, STEP(p, k)), ONE_TAP(p, STEP(p, k) + 1), ONE_TAP(p, STEP(p, k) + 2), ONE_TAP(p, STEP(p, k) + 3))
#endif

kernel TILED void convolution(global const float *src, global const float *residual, global float *out,
                              global const float *weights, global float *partial, EPILOGUE, Packed packed)
{
    BEGIN_TAKING
    TAKE_MAP(src) TAKE_MAP(residual) TAKE_MAP(out) TAKE(weights_offset) TAKE_AXIS(y) TAKE_AXIS(x)
    TAKE_DIVISOR(taps_x) TAKE_DIVISOR(channels) TAKE_DIVISOR(width) TAKE_DIVISOR(height) TAKE(pixels) TAKE(outputs) TAKE(depth)
    TAKE_DIVISOR(k_splits) TAKE(k_per_split) TAKE(partial_offset) TAKE(partial_stride) TAKE_EPILOGUE
    const Offset top = TILE_TOP, left = TILE_LEFT, group = QUOTIENT(get_global_id(2), k_splits);
    const int split = get_global_id(2) - group * k_splits, columns = outputs - left;
    const int first = split * (int)k_per_split, last = min(first + (int)k_per_split, (int)depth);
    weights += weights_offset + group * depth * outputs + left;

    Origin origins[PIECES(ROWS)];
    EACH(p, PIECES(ROWS)) {
        const Piece piece = piece_at(p, ROWS, true);
        const Offset pixel = min(top + piece.i, (Offset)pixels - 1);
        SPLIT_PIXEL(pixel);
        origins[p].row = (int)y * (int)y_stride + (int)y_first, origins[p].column = (int)x * (int)x_stride + (int)x_first;
        origins[p].image = PIXEL_OFFSET(src, n, POINTWISE * origins[p].row, POINTWISE * origins[p].column)
                         + group * (Offset)channels * (Offset)src_channel_stride;
        origins[p].exists = piece.exists;
    }
    MULTIPLY(FETCH_A, first, last, weights, 1, outputs, columns)

#define EACH_SUM(i, j) \
    EACH(i, ITEM_ROWS) \
        EACH(j, ITEM_COLUMNS / 4) \
            if (top + SUM_ROW(i) < (Offset)pixels && SUM_COLUMN(j) < columns)
    const Offset c = group * (Offset)outputs + left;
    if (k_splits > 1) {
        partial += partial_offset + (split * pixels + top) * partial_stride + c;
        EACH_SUM(i, j)
            store_vec4(partial + (SUM_ROW(i) * (Offset)partial_stride + SUM_COLUMN(j)), sums[i][j], columns - SUM_COLUMN(j), OUT_WIDE);
        return;
    }
    // Rows past the end read the last pixel's residual, so that no branch separates the loads.
    EACH(i, ITEM_ROWS) {
        SPLIT_PIXEL(min(top + SUM_ROW(i), (Offset)pixels - 1));
        EACH(j, ITEM_COLUMNS / 4)
            sums[i][j] = APPLY_AFFINE(sums[i][j], n, c + SUM_COLUMN(j), y, x, columns - SUM_COLUMN(j));
    }
    EACH_SUM(i, j) {
        SPLIT_PIXEL(top + SUM_ROW(i));
        ACTIVATE_AND_STORE(sums[i][j], n, c + SUM_COLUMN(j), y, x, columns - SUM_COLUMN(j));
    }
}
