// Direct convolution, with the arguments of nn/conv_implicit_gemm.glsl. A work item computes one element.

#include "nn/epilogue.glsl"

void main()
{
    if (ITEM.x >= outputs || ITEM.y >= pixels)
        return;
    ivec4 pixel = pixel_at(ITEM.y);
    float sum = 0.0;
    for (int tap = 0; tap < y_axis.w * x_axis.w; tap++) {
        int row = pixel.z * y_axis.x + y_axis.y + tap / x_axis.w * y_axis.z;
        int column = pixel.w * x_axis.x + x_axis.y + tap % x_axis.w * x_axis.z;
        if (!is_inside(row, column))
            continue;
        int src_index = sum_of(ivec4(pixel.x, ITEM.z * channels, row, column) * src_strides);
        int weight = (ITEM.z * y_axis.w * x_axis.w + tap) * channels * outputs + ITEM.x;
        for (int c = 0; c < channels; c++)
            sum += src(src_index + c * src_strides.y) * weights(weight + c * outputs);
    }
    apply_epilogue(sum, pixel, ITEM.z * outputs + ITEM.x);
}
