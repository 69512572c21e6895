// One pass of an antialiased resize, across or down. A work-item makes one element, and axis 2 is the batch.
// For each column or row of the result, `starts` has its first tap, and `weights` has `taps` weights.

#include "common/image.cl"

kernel void resize_antialias(IMAGE(src), IMAGE_OF(PIXEL, dst), ARRAY(const int, starts), ARRAY(const float, weights),
                             long taps, long down, float tie)
{
    EACH_ELEMENT(dst);
    const int position = down ? y : x, first = starts[starts_offset + position];
    global const PIXEL *source = down ? ROW(src, n, first) + i : ROW(src, n, y) + (first * channels + c);
    const long stride = down ? src_stride : channels;
    weights += weights_offset + position * taps;
    Real total = FLOATING ? 0.0f : tie;
    for (int k = 0; k < taps; k++)
        if (!FLOATING || weights[k] != 0.0f)  // A NaN of weight 0 must not spread.
            total += source[k * stride] * weights[k];
    ROW(dst, n, y)[i] = ROUNDED(total);
}
