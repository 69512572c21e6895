// Direct convolution, with the arguments of nn/conv_implicit_gemm.glsl. A work-item makes one element.

#include "nn/epilogue.glsl"

void main()
{
    if (ITEM.x >= outputs || ITEM.y >= pixels)
        return;
    ivec4 pixel = pixel_at(ITEM.y);
    float sum = 0.0;
    for (int tap = 0; tap < down.w * across.w; tap++) {
        int row = pixel.z * down.x + down.y + tap / across.w * down.z, column = pixel.w * across.x + across.y + tap % across.w * across.z;
        if (!is_inside(row, column))
            continue;
        int at = sum_of(ivec4(pixel.x, ITEM.z * channels, row, column) * src_strides);
        int weight = (ITEM.z * down.w * across.w + tap) * channels * outputs + ITEM.x;
        for (int c = 0; c < channels; c++)
            sum += src(at + c * src_strides.y) * weights(weight + c * outputs);
    }
    finish(sum, pixel, ITEM.z * outputs + ITEM.x);
}
