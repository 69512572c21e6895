// Depthwise convolution and pooling. A work-item makes one channel (axis 0) of one pixel (axis 1).
// `down` and `across` are the size, the stride, the dilation, and the padding before.
// Defines: WEIGHTED, or MEAN, whose factors for rows and columns come as `scale` and `bias`, or neither for the maximum.

#include "nn/epilogue.glsl"

void main()
{
    int c = ITEM.x;
    if (c >= dst_shape.y || ITEM.y >= dst_shape.x * dst_shape.z * dst_shape.w)
        return;
    ivec4 pixel = pixel_at(ITEM.y);
    float total = WEIGHTED + MEAN > 0 ? 0.0 : -INFINITY;
    for (int tap = 0; tap < down.x * across.x; tap++) {
        int row = pixel.z * down.y - down.w + tap / across.x * down.z, column = pixel.w * across.y - across.w + tap % across.x * across.z;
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
    finish(total, pixel, c);
#else
#if MEAN
    total *= scale(pixel.z) * bias(pixel.w);
#endif
    set_dst(sum_of(ivec4(pixel.x, c, pixel.zw) * dst_strides), total);
#endif
}
