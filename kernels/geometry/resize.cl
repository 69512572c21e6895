// Resizes (N, H, W, C) images into a dense result. A work-item makes one element, and axis 2 is the batch.
//
// For each output row and column, the host gives its taps' indices (-1 for the constant) and their weights, or for
// FIXED_POINT one fraction. Floats are summed along y first and then along x, in tap order, as on the CPU.

#include "common/image.cl"

#if FIXED_POINT
typedef short Weight;
#else
typedef float Weight;
#endif

#define AXIS(name) \
    global const int *restrict name, long name##_offset, global const Weight *restrict name##_weights, \
    long name##_weights_offset, long name##_taps

#define TAP(r, k) \
    ((rows[r] | columns[k]) >= 0 ? src[rows[r] * src_stride + columns[k] * channels + c] : border_value[c])

kernel void resize(IMAGE(src), global PIXEL *restrict dst, long dst_offset, long height, long width, AXIS(rows),
                   AXIS(columns), global const PIXEL *restrict border_value, long border_value_offset)
{
    const int channels = CHANNELS ? CHANNELS : (int)src_channels, i = get_global_id(0), c = i % channels;
    const long x = i / channels, y = get_global_id(1), n = get_global_id(2);
    if (x >= width || y >= height)
        return;
    const int taps_y = TAPS ? TAPS : (int)rows_taps, taps_x = TAPS ? TAPS : (int)columns_taps;
    src += src_offset + n * src_batch_stride;
    dst += dst_offset + ((n * height + y) * width + x) * channels;
    border_value += border_value_offset;
    rows += rows_offset + y * taps_y;
    columns += columns_offset + x * taps_x;
    rows_weights += rows_weights_offset + y * (FIXED_POINT ? 1 : taps_y);
    columns_weights += columns_weights_offset + x * (FIXED_POINT ? 1 : taps_x);

#if TAPS == 1
    dst[c] = TAP(0, 0);
#elif FIXED_POINT
    dst[c] = (PIXEL)fixed_bilinear(TAP(0, 0), TAP(0, 1), TAP(1, 0), TAP(1, 1), *columns_weights, *rows_weights);
#else
    Real total = 0.0f;
    for (int k = 0; k < taps_x; k++) {
        Real column = 0.0f;
        for (int r = 0; r < taps_y; r++)
            if (!FLOATING || rows_weights[r] != 0.0f)  // A NaN of weight 0 must not spread.
                column += TAP(r, k) * rows_weights[r];
        if (!FLOATING || columns_weights[k] != 0.0f)
            total += column * columns_weights[k];
    }
    dst[c] = ROUNDED(total);
#endif
}
