// Convolution as an implicit GEMM: a matrix product whose A is never stored.
// A work item computes four output channels (axis 0) of four pixels (axis 1). Axis 2 is the group of channels.
// `y_axis` and `x_axis` are the stride, the first tap's offset, the dilation, and the number of taps.

#include "nn/epilogue.glsl"

void main()
{
    ivec2 first = 4 * ITEM.xy;
    if (first.x >= outputs || first.y >= pixels)
        return;
    ivec4 images, ys, xs;
    for (int i = 0; i < 4; i++) {
        ivec4 pixel = pixel_at(min(first.y + i, pixels - 1));
        images[i] = pixel.x, ys[i] = pixel.z, xs[i] = pixel.w;
    }
    ivec4 weight_index = ITEM.z * y_axis.w * x_axis.w * channels * outputs + min(first.x + ivec4(0, 1, 2, 3), outputs - 1);
    mat4 sums = mat4(0.0);
    for (int tap = 0; tap < y_axis.w * x_axis.w; tap++) {
        ivec4 rows = ys * y_axis.x + y_axis.y + tap / x_axis.w * y_axis.z;
        ivec4 columns = xs * x_axis.x + x_axis.y + tap % x_axis.w * x_axis.z;
        bvec4 inside = bvec4(is_inside(rows.x, columns.x), is_inside(rows.y, columns.y), is_inside(rows.z, columns.z), is_inside(rows.w, columns.w));
        ivec4 src_index = images * src_strides.x + ITEM.z * channels * src_strides.y + (rows * src_strides.z + columns * src_strides.w) * ivec4(inside);
        for (int c = 0; c < channels; c++, src_index += src_strides.y, weight_index += outputs) {
            vec4 values = mix(vec4(0.0), vec4(src(src_index.x), src(src_index.y), src(src_index.z), src(src_index.w)), inside);
            sums += outerProduct(vec4(weights(weight_index.x), weights(weight_index.y), weights(weight_index.z), weights(weight_index.w)), values);
        }
    }
    for (int i = 0; i < min(4, pixels - first.y); i++)
        for (int j = 0; j < min(4, outputs - first.x); j++)
            apply_epilogue(sums[i][j], ivec4(images[i], 0, ys[i], xs[i]), ITEM.z * outputs + first.x + j);
}
