// Integer matrix products and convolutions, on any device. A work-item makes ITEM_PIXELS by ITEM_OUTPUTS sums.
//
// Axis 0 runs over the groups, and within each over its outputs. Axis 1 runs over the pixels. The source is
// (groups, images, height, width, channels), with any strides. The weights' outputs are dense.

#include "linalg/product.cl"
#include "quantization/requantize.cl"

kernel void multiply_integers(BYTES(src), long src_group_stride, long src_image_stride, long src_y_stride, long src_x_stride,
                              long src_channel_stride, long channels, PRODUCT_AXIS(y), PRODUCT_AXIS(x), BYTES(weights),
                              long weights_group_stride, long weights_k_stride, global const uchar *weight_zero_points,
                              long weight_zero_points_offset, long weight_zero_point_step, long groups, long pixels,
                              long outputs, DIVISOR(blocks), REQUANTIZATION)
{
    const Offset item = get_global_id(0), group = QUOTIENT(item, blocks), first_pixel = get_global_id(1) * ITEM_PIXELS;
    const Offset first_output = (item - group * (Offset)blocks) * ITEM_OUTPUTS, first_channel = group * (Offset)group_channels;
    if (group >= (Offset)groups || first_pixel >= (Offset)pixels)
        return;

    // Spare pixels and outputs repeat the last.
    Offset images[ITEM_PIXELS], columns[ITEM_OUTPUTS];
    int tops[ITEM_PIXELS], lefts[ITEM_PIXELS], weight_zeros[ITEM_OUTPUTS];
    uint sums[ITEM_PIXELS][ITEM_OUTPUTS];
    EACH(j, ITEM_OUTPUTS) {
        columns[j] = min(first_output + j, (Offset)outputs - 1);
        weight_zeros[j] = weight_zero_points[weight_zero_points_offset + (first_channel + columns[j]) * weight_zero_point_step] ^ weights_flip;
    }
    EACH(i, ITEM_PIXELS) {
        const Offset pixel = min(first_pixel + i, (Offset)pixels - 1), line = pixel / (Offset)x_outputs;
        images[i] = group * (Offset)src_group_stride + line / (Offset)y_outputs * (Offset)src_image_stride;
        tops[i] = FIRST_TAP(y, line % (Offset)y_outputs), lefts[i] = FIRST_TAP(x, pixel - line * (Offset)x_outputs);
        EACH(j, ITEM_OUTPUTS)
            sums[i][j] = 0;
    }

    const int src_zero = UNSIGNED(src_zero_point, 0);
    Offset weights_row = group * (Offset)weights_group_stride;
    for (int row = 0; row < (int)y_size; row++)
        for (int column = 0; column < (int)x_size; column++) {
            Offset taps[ITEM_PIXELS];
            bool is_inside[ITEM_PIXELS];
            EACH(i, ITEM_PIXELS) {
                const int y = tops[i] + row * (int)y_dilation, x = lefts[i] + column * (int)x_dilation;
                is_inside[i] = ((uint)y < (uint)y_length) & ((uint)x < (uint)x_length);
                taps[i] = is_inside[i] ? images[i] + y * (Offset)src_y_stride + x * (Offset)src_x_stride : 0;
            }
            for (int channel = 0; channel < (int)channels; channel++, weights_row += (Offset)weights_k_stride) {
                int b[ITEM_OUTPUTS];
                EACH(j, ITEM_OUTPUTS)
                    b[j] = UNSIGNED(weights, weights_row + columns[j]) - weight_zeros[j];
                EACH(i, ITEM_PIXELS) {
                    const int a = is_inside[i] ? UNSIGNED(src, taps[i] + channel * (Offset)src_channel_stride) - src_zero : 0;
                    EACH(j, ITEM_OUTPUTS)
                        sums[i][j] += as_uint(a * b[j]);
                }
            }
        }

    EACH(i, ITEM_PIXELS)
        EACH(j, ITEM_OUTPUTS)
            if (first_pixel + i < (Offset)pixels && first_output + j < (Offset)outputs) {
                const uint bits = RESULT_BITS(sums[i][j], first_channel + columns[j]);
                STORE_RESULT(RESULT_INDEX(group, first_pixel + i, columns[j]), bits)
            }
}
