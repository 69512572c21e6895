// The indexing of (image, channel, row, column) maps, and the epilogue `activation(sum * scale + bias + residual)`.
// Weights are dense, as [group][tap][channel][output].

#include "common/math.glsl"

// Returns the position of the output pixel with this number, at channel 0.
ivec4 pixel_at(int number)
{
    return position_of(number, ivec4(dst_shape.x, 1, dst_shape.zw));
}

bool is_inside(int row, int column)
{
    return uint(row) < uint(src_shape.z) && uint(column) < uint(src_shape.w);
}

// Applies the epilogue to one sum, and stores it. Activations are numbered as in cpu_variants/nn/epilogue.py.
void apply_epilogue(float sum, ivec4 pixel, int channel)
{
    pixel.y = channel;
    float v = sum * scale(channel) + bias(channel);
    if (has_residual != 0)
        v += residual(sum_of(pixel * residual_strides));
    switch (activation) {
    case 0: v = bounded(v, low, high); break;
    case 1: v = bounded(v * alpha + beta, low, high); break;
    case 2: v = do_leaky_relu(v, alpha); break;
    case 3: v = do_hard_swish(v); break;
    case 4: v = do_sigmoid(v); break;
    case 5: v = do_swish(v); break;
    default: v = do_gelu(v); break;
    }
    set_dst(sum_of(pixel * dst_strides), v);
}
