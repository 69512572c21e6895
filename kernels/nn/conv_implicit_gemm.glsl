// Convolution by GEMM, whose left factor is never made.
// A work-item makes four output channels (axis 0) of four pixels (axis 1). Axis 2 is the group of channels.
// `down` and `across` are the stride, the first tap's offset, the dilation, and how many taps there are.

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
    ivec4 js = ITEM.z * down.w * across.w * channels * outputs + min(first.x + ivec4(0, 1, 2, 3), outputs - 1);
    mat4 sums = mat4(0.0);
    for (int tap = 0; tap < down.w * across.w; tap++) {
        ivec4 rows = ys * down.x + down.y + tap / across.w * down.z, columns = xs * across.x + across.y + tap % across.w * across.z;
        bvec4 inside = bvec4(is_inside(rows.x, columns.x), is_inside(rows.y, columns.y), is_inside(rows.z, columns.z), is_inside(rows.w, columns.w));
        ivec4 at = images * src_strides.x + ITEM.z * channels * src_strides.y + (rows * src_strides.z + columns * src_strides.w) * ivec4(inside);
        for (int c = 0; c < channels; c++, at += src_strides.y, js += outputs) {
            vec4 values = mix(vec4(0.0), vec4(src(at.x), src(at.y), src(at.z), src(at.w)), inside);
            sums += outerProduct(vec4(weights(js.x), weights(js.y), weights(js.z), weights(js.w)), values);
        }
    }
    for (int i = 0; i < min(4, pixels - first.y); i++)
        for (int j = 0; j < min(4, outputs - first.x); j++)
            finish(sums[i][j], ivec4(images[i], 0, ys[i], xs[i]), ITEM.z * outputs + first.x + j);
}
