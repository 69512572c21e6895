// Depthwise convolution and pooling. A work item computes one channel (axis 0) of one pixel (axis 1).
// `y_axis` and `x_axis` are the size, the stride, the dilation, and the padding before.
// Defines: WEIGHTED, or MEAN, whose factors for rows and columns come as `scale` and `bias`, or neither for the maximum.

#include "nn/epilogue.glsl"

void main()
{
    int c = ITEM.x;
    if (c >= dst_shape.y || ITEM.y >= dst_shape.x * dst_shape.z * dst_shape.w)
        return;
    ivec4 pixel = pixel_at(ITEM.y);
    float total = WEIGHTED + MEAN > 0 ? 0.0 : -INFINITY;
    for (int tap = 0; tap < y_axis.x * x_axis.x; tap++) {
        int row = pixel.z * y_axis.y - y_axis.w + tap / x_axis.x * y_axis.z;
        int column = pixel.w * x_axis.y - x_axis.w + tap % x_axis.x * x_axis.z;
        if (!is_inside(row, column))
            continue;
        float v = src(sum_of(ivec4(pixel.x, c, row, column) * src_strides));
#if WEIGHTED
        total += v * weights(tap * dst_shape.y + c);
#elif MEAN
        total += v;
#else
        total = do_maximum(total, v);
#endif
    }
#if WEIGHTED
    apply_epilogue(total, pixel, c);
#else
#if MEAN
    total *= scale(pixel.z) * bias(pixel.w);
#endif
    set_dst(sum_of(ivec4(pixel.x, c, pixel.zw) * dst_strides), total);
#endif
}
