// What layers share: maps of (image, channel, row, column), and `activation(sum * scale + bias + residual)`.
// Weights are dense, as [group][tap][channel][output].

#include "common/math.glsl"

// With channel 0.
ivec4 pixel_at(int number)
{
    return position_of(number, ivec4(dst_shape.x, 1, dst_shape.zw));
}

bool is_inside(int row, int column)
{
    return uint(row) < uint(src_shape.z) && uint(column) < uint(src_shape.w);
}

// The curves are numbered as in cpu_variants/nn/epilogue.py.
void finish(float sum, ivec4 pixel, int channel)
{
    pixel.y = channel;
    float v = sum * scale(channel) + bias(channel);
    if (has_residual != 0)
        v += residual(sum_of(pixel * residual_strides));
    if (curve <= 1)
        v = bounded(curve == 1 ? v * alpha + beta : v, low, high);
    else
        v = curve == 2 ? do_leaky_relu(v, alpha) : curve == 3 ? do_hard_swish(v) : curve == 4 ? do_sigmoid(v) : curve == 5 ? do_swish(v) : do_gelu(v);
    set_dst(sum_of(pixel * dst_strides), v);
}
